"""Elements and memory, whichever library they came from: reading, casting, views, batches."""
