"""Dask arrays, whose jobs become graphs."""
