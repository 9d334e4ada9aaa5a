"""An epoch of real text through a DataLoader, padded and packed, with transformers and tilefill.

The text is Python's own reference manual, tokenized for GPT-2. The tokenizer is downloaded.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from pydoc_data.topics import topics
from typing import Any

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, DataCollatorForSeq2Seq, DataCollatorWithFlattening

import tilefill
from tilefill.torch import shared

BATCH_SIZE, PASSAGE, IGNORED = 64, 12, -100
Batch = dict[str, Any]


def tokenized(tokenizer: Any) -> datasets.Dataset:
    """A passage of several paragraphs begins at each paragraph."""
    texts = [topic.split("\n\n") for topic in topics.values()]
    passages = ["\n\n".join(text[i : i + PASSAGE]) for text in texts for i in range(len(text))]

    def tokenize(batch: Batch) -> Batch:
        encoded = tokenizer(batch["text"], truncation=True)
        return {**encoded, "labels": encoded["input_ids"]}

    dataset = datasets.Dataset.from_dict({"text": passages})
    return dataset.map(tokenize, batched=True, remove_columns="text")


class Batches:
    """Each method is a `collate_fn` for a loader that hands over only the indices of rows."""

    def __init__(self, dataset: datasets.Dataset, pad_id: int) -> None:
        arrow, fields = dataset.with_format("arrow"), {"input_ids": pad_id, "labels": IGNORED}
        self.columns = {key: tilefill.Ragged.from_arrow(arrow[key]) for key in fields}
        self.collate = tilefill.Collate(fields, mask="attention_mask", dtype=torch.int64)

    def padded(self, indices: list[int]) -> Batch:
        return self.collate({key: rows[indices] for key, rows in self.columns.items()})

    def packed(self, indices: list[int]) -> Batch:
        ids, labels = (
            tilefill.pack(rows[indices], dtype=torch.int64) for rows in self.columns.values()
        )
        offsets, longest = ids.offsets, int(ids.lengths.max())
        labels.values[offsets[:-1]] = IGNORED  # no row predicts the first token of the next
        return {
            "input_ids": ids.values[None],
            "labels": labels.values[None],
            "position_ids": ids.positions()[None],
            **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], offsets.int()),
            **dict.fromkeys(["max_length_q", "max_length_k"], longest),
            "use_cache": False,  # with a cache, transformers lets tokens attend across rows
        }


def epoch_milliseconds(loaders: list[Iterable[Any]], epochs: int) -> list[float]:
    """The median for each. They take turns."""
    times: list[list[float]] = [[] for _ in loaders]
    for _ in range(epochs):
        for own, loader in zip(times, loaders, strict=True):
            start = time.perf_counter()
            for _ in loader:
                pass
            own.append((time.perf_counter() - start) * 1e3)
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    datasets.disable_progress_bars()
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.pad_token = tokenizer.eos_token
    dataset = tokenized(tokenizer)
    batches = Batches(dataset, tokenizer.pad_token_id)
    print(f"{len(dataset)} rows, {batches.columns['input_ids'].lengths.sum()} tokens")

    indices, order = range(len(dataset)), np.random.default_rng(0).permutation(len(dataset))

    def loader(rows: Any, collate: Callable[[Any], Any], workers: int = 0) -> DataLoader:
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        return DataLoader(rows, BATCH_SIZE, sampler=order.tolist(), collate_fn=collate, **options)

    for name, theirs, ours in [
        ("padded", DataCollatorForSeq2Seq(tokenizer), batches.padded),
        ("packed", DataCollatorWithFlattening(return_flash_attn_kwargs=True), batches.packed),
    ]:
        loaders = [loader(dataset, theirs), loader(indices, ours)]
        for expected, batch in zip(*loaders, strict=True):
            batch.pop("use_cache", None)
            torch.testing.assert_close(batch, dict(expected), rtol=0, atol=0)
        slow, quick = epoch_milliseconds(loaders, epochs)
        print(
            f"{name}: all {len(loaders[0])} batches are equal. An epoch takes {slow:.0f} ms with "
            f"transformers and {quick:.1f} ms with tilefill: {slow / quick:.0f}x"
        )

    loaders = [
        loader(indices, each, workers=2) for each in (batches.padded, shared(batches.padded))
    ]
    epoch_milliseconds(loaders, 1)  # starts the workers
    plain, in_blocks = epoch_milliseconds(loaders, epochs)
    print(f"padded in 2 workers: {plain:.0f} ms, and {in_blocks:.0f} ms with shared")


if __name__ == "__main__":
    main()
