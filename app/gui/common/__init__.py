"""Widgets, background workers, settings and the theme, which all GUI packages share."""
