"""Aggregation of local features into global descriptors."""
