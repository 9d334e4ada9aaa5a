"""The recipes' collators in a real DataLoader, with workers that start in each way."""

import multiprocessing

import numpy as np
import pytest
import torch
from support.processes import run_python
from torch.utils.data import DataLoader

import tilefill
from tilefill.torch import shared

MEAN = np.reshape([0.485, 0.456, 0.406], (3, 1, 1))
STD = np.reshape([0.229, 0.224, 0.225], (3, 1, 1))


class Recipes:
    """A collate_fn from indices to a batch of text and a batch for detection."""

    def __init__(self):
        import pyarrow as pa

        rng = np.random.default_rng(0)
        rows = [rng.integers(1, 999, n).tolist() for n in rng.integers(1, 60, 48)]
        # A worker that is not forked has these tensors moved into shared memory.
        values, offsets = (
            torch.tensor(np.concatenate(rows)),
            torch.tensor([0, *map(len, rows)]).cumsum(0),
        )
        self.columns = {
            "input_ids": tilefill.Ragged.from_arrow(pa.array(rows, pa.list_(pa.int32()))),
            "labels": tilefill.Ragged(values, offsets),
        }
        self.offsets = offsets
        self.text = tilefill.Collate(
            {"input_ids": 0, "labels": -100}, mask="attention_mask", dtype=torch.int64
        )
        sizes = rng.integers(20, 200, (48, 2))
        self.images = [rng.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
        self.boxes = [torch.from_numpy(rng.random((n, 4))) for n in rng.integers(0, 5, 48)]
        pixels = {
            "scale": 1 / 255,
            "mean": MEAN,
            "std": STD,
            "axis": (1, 2),
            "dtype": torch.float32,
        }
        self.detection = tilefill.Collate({"pixel_values": pixels, "boxes": -1}, mask="pixel_mask")

    def __call__(self, indices):
        samples = [
            {"pixel_values": self.images[i].transpose(2, 0, 1), "boxes": self.boxes[i], "id": i}
            for i in indices
        ]
        text = self.text({key: rows[indices] for key, rows in self.columns.items()})
        return text | self.detection(samples)


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_two_workers_give_the_batches_of_none(start):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    recipes = Recipes()
    expected = list(DataLoader(range(48), 8, collate_fn=recipes))
    assert torch.equal(expected[0]["labels"] != -100, expected[0]["attention_mask"].bool())
    options = {"num_workers": 2, "multiprocessing_context": start}
    with_workers = list(DataLoader(range(48), 8, collate_fn=recipes, **options))
    afterwards = list(DataLoader(range(48), 8, collate_fn=recipes))
    torch.testing.assert_close([with_workers, afterwards], [expected] * 2, rtol=0, atol=0)


def test_shared_gives_the_same_batches_on_any_system():
    recipes = Recipes()
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    batches = list(DataLoader(range(48), 8, collate_fn=shared(recipes), **options))
    expected = list(DataLoader(range(48), 8, collate_fn=recipes))
    torch.testing.assert_close(batches, expected, rtol=0, atol=0)


def test_on_another_system_shared_is_the_function_and_needs_nothing_of_linux():
    code = """
        import ctypes, multiprocessing, os, sys, torch, tilefill
        torch.utils.data.get_worker_info = multiprocessing.parent_process = object  # in a worker
        for name in ("fork", "register_at_fork", "O_PATH", "sysconf", "ftruncate"):
            vars(os).pop(name, None)
        sys.platform, ctypes.CDLL = "another", None
        from tilefill.torch import shared
        batch = shared(tilefill.pad_batch)([torch.ones(10**5)] * 2)
        print(type(batch).__name__, batch.sum().item())
    """
    assert run_python(code) == "Tensor 200000.0"
