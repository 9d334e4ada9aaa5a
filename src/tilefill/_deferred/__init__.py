"""Calls that a library records for later instead of running now."""
