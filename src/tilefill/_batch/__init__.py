"""The functions and classes that take many items: pad_batch, pack, unpad, Ragged and Collate."""
