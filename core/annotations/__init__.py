"""The analyst's stored decisions and notes."""
