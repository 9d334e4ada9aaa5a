"""One adapter for each array library: describe, allocate, current stream."""
