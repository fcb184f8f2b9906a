"""Errors, progress reporting, paths, parsing and formatting, which all packages share."""
