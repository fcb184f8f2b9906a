"""Clients of street-level imagery services."""
