"""Resumable method comparisons and ablation studies."""
