"""The query pipeline: retrieval, re-ranking and position estimation."""
