"""The retrieval methods, one per module, behind the interface in `base`."""
