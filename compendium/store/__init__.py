"""Datasets and runs as Parquet, on any fsspec URL."""
