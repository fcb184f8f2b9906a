"""The visual place recognition engine, which imports neither Qt nor `app`."""
