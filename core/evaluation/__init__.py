"""Benchmark datasets, protocols, metrics and confidence calibration."""
