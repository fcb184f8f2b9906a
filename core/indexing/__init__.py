"""The pipeline that scans sources, extracts features and writes them to a database."""
