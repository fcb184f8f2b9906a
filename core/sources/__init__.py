"""Readers that turn directories, manifests, videos and benchmarks into image records."""
