"""tilefill.torch.shared, with real workers. Above all, a batch that is still held never changes."""

import asyncio
import ctypes
import dataclasses
import functools
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from operator import setitem
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.processes import run_python
from torch.utils.data import DataLoader, IterableDataset

import tilefill
import tilefill.torch
from tilefill._libraries.torch.loader import blocks
from tilefill.torch import shared

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shared blocks need Linux")
LARGE, MEDIUM = 100_000, 10_000  # int32 elements, for blocks of two sizes
EARLIER = set()  # the children that other tests have left


def numbered(indices):
    """Every element is the number of the batch's first sample."""
    return {
        "tensor": tilefill.full(LARGE + indices[0], indices[0], torch.int32),
        "array": tilefill.full(MEDIUM, indices[0], np.int32),
        "medium": tilefill.full(MEDIUM, indices[0], torch.int32),
        "small": tilefill.full(3, indices[0], torch.int32),
    }


forked = functools.partial(DataLoader, multiprocessing_context="fork")  # which takes any function


def loader(collate=numbered, count=40, workers=2, **options):
    options = {"persistent_workers": True, "multiprocessing_context": "fork", **options}
    return DataLoader(range(count), num_workers=workers, collate_fn=shared(collate), **options)


def is_whole(batch, number):
    return all((np.asarray(entry) == number).all() for entry in batch.values())


def mapped_blocks(pid="self"):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:tilefill" in line}


def descriptors(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def worker_pids():
    return [child.pid for child in multiprocessing.active_children() if child.pid not in EARLIER]


@pytest.fixture(autouse=True)
def nothing_is_left():
    EARLIER.update(worker_pids())
    yield
    gc.collect()
    assert not worker_pids() and not mapped_blocks()


@dataclasses.dataclass
class Mixed:
    ours: dict
    theirs: dict


def mixed(indices):
    rows = [np.arange(2000 * (i % 7 + 1), dtype="i4") + i for i in indices]
    batch, mask = tilefill.pad_batch(rows, return_mask=True, like=torch.Tensor)
    array, wide = tilefill.pad_batch(rows, order="F"), tilefill.tile(batch, (8, 1))
    ours = {
        "pair": (batch, mask),
        "views": [wide, wide[1:, ::2].T, wide, wide.numpy()[::-1], torch.from_numpy(array)],
        "array": array,
        "broadcast": np.broadcast_to(array[0], (2, array.shape[1])),
        "bfloat16": tilefill.copy(wide, torch.bfloat16),
        "zeros": tilefill.zeros(LARGE, np.int32),
        "dates": tilefill.copy(array, ">M8[s]"),
        "text": tilefill.full(MEDIUM, "some", np.dtypes.StringDType()),
        "nothing": tilefill.zeros((0, 3), torch.int8),
        "stand-in": tilefill.torch.pad(wide, (1, 1)),
        "Ragged": tilefill.pack(rows),
        "some rows": tilefill.pack(rows, like=torch.Tensor)[::-1],
        "parameter": torch.nn.Parameter(tilefill.copy(wide, std=2)),
    }
    return Mixed(ours, {"tensor": torch.tensor(indices), "array": np.ones(LARGE), "name": "a"})


def described(value):
    if isinstance(value, Mixed):
        return Mixed, described(vars(value))
    if isinstance(value, (dict, tuple, list)):
        return type(value), list(map(described, value.items() if type(value) is dict else value))
    if isinstance(value, tilefill.Ragged):
        return tilefill.Ragged, described([value.values, value.offsets])
    if isinstance(value, torch.Tensor):
        facts = type(value), value.dtype, value.shape, value.stride(), value.requires_grad
        return facts, value.detach().contiguous().view(torch.uint8).numpy().tobytes()
    if isinstance(value, np.ndarray):
        facts = value.dtype, value.shape, value.strides, value.flags.writeable
        return facts, value.tolist() if value.dtype.hasobject else value.tobytes()
    return value


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_the_loop_gets_what_the_function_returned(start):
    expected = [described(batch) for batch in DataLoader(range(24), 4, collate_fn=mixed)]
    batches = loader(mixed, 24, 1, batch_size=4, multiprocessing_context=start)
    for _ in range(2):
        for batch, wanted in zip(batches, expected, strict=True):
            assert described(batch) == wanted
            wide, view, same, as_array, _ = batch.ours["views"]
            assert same is wide and not wide.is_shared() and batch.theirs["tensor"].is_shared()
            assert wide.data_ptr() % 64 == batch.ours["pair"][1].data_ptr() % 64 == 0
            wide.fill_(-1)  # which must reach its views, and no later batch
            batch.ours["zeros"].fill(1)
            assert (view == -1).all() and (as_array == -1).all()


def test_with_no_workers_it_is_the_function():
    result = object()
    assert list(DataLoader(range(1), collate_fn=shared(lambda _: result))) == [result]
    stored = pickle.dumps(shared(tilefill.Collate({0: 7})))
    assert b"tilefill._" not in stored
    assert pickle.loads(stored)([([1],), ([],)])[0].tolist() == [[1], [7]]
    with pytest.raises(TypeError, match="shared: a dict cannot be called"):
        shared({"ids": 0})


def test_blocks_are_used_again_and_are_not_in_dev_shm():
    seen = set()
    for number, batch in enumerate(loader(count=200)):
        assert is_whole(batch, number) and not any(t.is_shared() for t in list(batch.values())[2:])
        seen |= mapped_blocks()
    assert 3 <= len(seen) <= 2 * 4 * 3  # workers, batches in use, results


KEEPERS = {
    "the batch": lambda batch: batch,
    "a slice": lambda batch: {key: entry[1::2] for key, entry in batch.items()},
    "NumPy's view": lambda batch: {key: np.asarray(entry)[::-1] for key, entry in batch.items()},
    "DLPack": lambda batch: {key: torch.from_dlpack(entry) for key, entry in batch.items()},
    "a view of a tensor that is sent on": lambda batch: {
        "tensor": (batch["tensor"].numpy(), batch["tensor"].share_memory_())[0]
    },
    "a buffer": lambda batch: {"array": memoryview(batch["array"])},
    "a storage": lambda batch: {
        "tensor": torch.empty(0, dtype=torch.int32).set_(batch["tensor"].untyped_storage())
    },
}


@pytest.mark.parametrize("keep", KEEPERS.values(), ids=KEEPERS)
def test_what_is_kept_never_changes_and_outlasts_its_worker(keep):
    batches, kept = loader(count=60), []
    for every in (1, 7):
        kept += [(keep(batch), n) for n, batch in enumerate(batches) if n % every == 0]
    del batches
    assert not worker_pids() and all(is_whole(*pair) for pair in kept)


def test_a_forked_child_keeps_its_batch_after_the_parent_lets_go():
    batches, (waiting, done) = iter(loader(count=60)), os.pipe()
    batch = next(batches)
    if (pid := os.fork()) == 0:
        os.read(waiting, 1)
        os._exit(not is_whole(batch, 0))
    del batch
    assert all(is_whole(batch, number) for number, batch in enumerate(batches, 1))
    os.write(done, b"!")
    assert os.waitpid(pid, 0)[1] == 0


def test_the_parent_keeps_its_batch_after_a_forked_child_lets_go():
    batches = iter(loader(count=60))
    kept = next(batches)
    if (pid := os.fork()) == 0:
        del kept
        os._exit(0)
    os.waitpid(pid, 0)
    assert all(is_whole(batch, number) for number, batch in enumerate(batches, 1))
    assert is_whole(kept, 0)


def test_a_child_that_the_worker_forks_keeps_its_batch():
    waiting, done = os.pipe()
    answer, answering = os.pipe()

    def forking(indices):
        batch = numbered(indices)
        if indices == [0] and os.fork() == 0:
            os.read(waiting, 1)
            os.write(answering, bytes([is_whole(batch, 0)]))
            os._exit(0)
        return batch

    batches = loader(forking, 30, 1)
    assert all(is_whole(batch, number) for number, batch in enumerate(batches))
    os.write(done, b"!")
    assert os.read(answer, 1) == b"\1"


@pytest.mark.parametrize("elsewhere", ["a thread", "a forked child"])
def test_only_the_thread_that_makes_the_batch_gets_blocks(elsewhere):
    def is_in_a_block():
        return tilefill.full(LARGE, -1, np.int32).base is not None

    def asking(indices):
        if elsewhere == "a thread":
            answer = asyncio.run(asyncio.to_thread(is_in_a_block))  # which copies the context
        elif pid := os.fork():
            answer = os.waitpid(pid, 0)[1] != 0
        else:
            os._exit(is_in_a_block())
        return is_in_a_block(), answer

    assert list(loader(asking, 3, 1)) == [(True, False)] * 3


def test_a_small_batch_that_is_kept_does_not_keep_a_large_block():
    def alternating(indices):
        return tilefill.ones(LARGE if indices[0] % 2 else 3 * LARGE, "i4")

    addresses = [batch.ctypes.data for batch in loader(alternating, 40, 1)]
    assert not set(addresses[::2]) & set(addresses[1::2])


@pytest.mark.parametrize("like", [np.ndarray, torch.Tensor])
@pytest.mark.parametrize("size", [MEDIUM, LARGE])
def test_the_worker_and_the_loop_cannot_change_each_others_arrays(like, size):
    own = {}

    def keeping(indices):
        if not own:
            own["scratch"], own["ones"] = (tilefill.ones(size, "i4", like=like) for _ in range(2))
        own[indices[0]] = tilefill.full(size, indices[0], "i4", like=like)
        earlier_are_whole = all((own[i] == i).all() for i in range(indices[0]))
        return (
            tilefill.fill(own["scratch"], indices[0]),
            own["ones"],
            own[indices[0]],
            earlier_are_whole,
        )

    kept = []
    for number, (scratch, ones, latest, earlier_are_whole) in enumerate(loader(keeping, 40, 1)):
        assert (ones == 1).all() and (latest == number).all() and earlier_are_whole
        ones[...] = latest[...] = -1
        kept.append(scratch)
    assert all((scratch == number).all() for number, scratch in enumerate(kept))


def test_loops_that_break_off_pile_up_no_blocks():
    batches = loader(prefetch_factor=4)
    for epoch in range(60):
        for number, batch in enumerate(batches):
            assert is_whole(batch, number)
            if number == epoch % 3:
                break
    assert all(len(mapped_blocks(pid)) <= 7 * 3 for pid in worker_pids())


def test_batches_that_never_leave_the_worker_pile_up_no_blocks():
    inner = shared(numbered)

    def dropping(indices):
        inner(indices)
        return len(mapped_blocks())

    assert max(forked(range(30), num_workers=1, collate_fn=dropping)) == 3


def test_a_worker_that_is_killed_in_mid_batch():
    waiting, done = os.pipe()

    def dying(indices):
        batch = numbered(indices)
        if indices == [11]:
            os.read(waiting, 1)
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    batches = iter(loader(dying, persistent_workers=False))
    kept = [next(batches) for _ in range(11)]
    with pytest.raises(RuntimeError, match="DataLoader worker"):
        os.write(done, b"!")
        next(batches)
    del batches
    assert all(is_whole(batch, n) for n, batch in enumerate(kept))


def test_an_error_reaches_the_loop_and_the_worker_goes_on():
    def failing(indices):
        batch = numbered(indices)
        return tilefill.full(1, 300, "u1") if indices[0] % 2 else batch

    batches = iter(loader(failing, 60, 1, persistent_workers=False))
    for number in range(0, 60, 2):
        assert is_whole(next(batches), number)
        with pytest.raises(OverflowError, match="full: "):
            next(batches)
    assert not list(batches)


PRELUDE = f"""
import os, resource, sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1])]}
from test_shared import *
"""


def test_nothing_outlives_a_main_process_that_is_killed(tmp_path):
    code = """
batches = iter(loader(count=10**6))
kept = [next(batches) for _ in range(9)]
files = [line.split(None, 5)[5:] for line in open("/proc/self/maps") if " rw-s " in line]
assert mapped_blocks() and all(name.endswith("(deleted)\\n") for (name,) in files)
print(*worker_pids(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    command, environment = [sys.executable, "-c", PRELUDE + code], {"TMPDIR": str(tmp_path)}
    # The workers have the pipe too, so this returns once they have noticed, and ended.
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=120)
    assert ended.returncode == -signal.SIGKILL and len(ended.stdout.split()) == 2, ended.stderr
    assert not list(tmp_path.rglob("*pymp*"))


def test_several_loaders_at_once():
    loaders = [loader(), loader(lambda i: numbered([i[0] + 100]), persistent_workers=False)]
    kept = []
    for _ in range(3):
        for number, pair in enumerate(zip(*loaders, strict=True)):
            assert is_whole(pair[0], number) and is_whole(pair[1], number + 100)
            kept += [(pair[0], number), (pair[1], number + 100)] * (number % 9 == 0)
    assert all(is_whole(*pair) for pair in kept)


def test_loaders_that_threads_read_at_once_and_batches_that_others_let_go():
    def read(batches):
        checks = [checkers.submit(is_whole, batch, n) for n, batch in enumerate(batches)]
        return all(check.result() for check in checks)

    started = [iter(loader(count=150, workers=1)) for _ in range(3)]  # fork before any thread
    with ThreadPoolExecutor(3) as readers, ThreadPoolExecutor(2) as checkers:
        assert all(readers.map(read, started))


def test_keeping_every_batch_under_a_low_limit_on_descriptors():
    code = """
def many(indices):
    steps = [tilefill.full(MEDIUM, indices[0], "i4") for _ in range(40)]
    return {"first": steps[0], **numbered(indices), "last": steps[-1]}

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
kept = [*enumerate(loader(count=400)), *enumerate(loader(many, 10))]
print(all(is_whole(batch, number) for number, batch in kept))
"""
    assert run_python(PRELUDE + code) == "True"


def test_keeping_every_batch_takes_only_so_many_mappings(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_MAPPINGS", 40)
    kept = list(loader(count=100))
    assert len(mapped_blocks()) <= 40 and all(is_whole(b, n) for n, b in enumerate(kept))


def test_a_thousand_epochs_take_no_more_than_the_first():
    def usage():
        pids = ["self", *worker_pids()]
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
        return np.array([pages * 4096 >> 20, len(mapped_blocks()), sum(map(descriptors, pids))])

    batches = loader(count=6)
    for epoch in range(1000):
        assert all(is_whole(batch, number) for number, batch in enumerate(batches))
        if epoch == 50:
            early = usage()
    assert (usage() - early <= [16, 12, 12]).all()  # a leak of one batch an epoch is 500 MB


def test_blocks_that_are_no_longer_needed_are_given_back():
    def shrinking(indices):
        return tilefill.ones(50 * LARGE if indices[0] < 5 else MEDIUM, "i4")

    batches = loader(shrinking, 100, 1)
    assert sum(int(batch[0]) for batch in batches) == 100
    assert len(mapped_blocks()) <= 4 and len(mapped_blocks(*worker_pids())) <= 4


def refuse(*_):
    raise PermissionError


@pytest.mark.parametrize(
    "change",
    [
        (ctypes, "CDLL", lambda *_, **__: SimpleNamespace()),
        (ctypes, "CDLL", lambda *_, **__: SimpleNamespace(memfd_create=lambda *_: -1)),
        (os, "readlink", refuse),
        (os, "ftruncate", refuse),
    ],
)
def test_where_the_system_refuses_a_step_the_batch_travels_as_ever(change):
    batches = loader(count=8, worker_init_fn=lambda _: setattr(*change))
    assert all(is_whole(b, n) and b["tensor"].is_shared() for n, b in enumerate(batches))


def test_a_stream_whose_workers_end_one_by_one():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(5 if torch.utils.data.get_worker_info().id else 30))

    kept = list(forked(Stream(), num_workers=2, collate_fn=shared(shared(numbered))))
    assert len(kept) == 35 and all(is_whole(batch, int(batch["small"][0])) for batch in kept)


def test_a_slow_loop_with_many_batches_on_their_way():
    def bulky(indices):
        return numbered(indices), bytes(100_000)  # which fills the pipe

    batches = iter(loader(bulky, 150, 1, prefetch_factor=100))
    time.sleep(0.3)
    assert all(is_whole(batch, number) for number, (batch, _) in enumerate(batches))


@pytest.mark.parametrize("collate", [numbered, lambda _: {}])
@pytest.mark.parametrize(
    "use", [lambda b: b["a"], lambda b: setitem(b, "a", 1), lambda b: b.items()]
)
def test_a_sealed_batch_says_why_it_cannot_be_used(collate, use):
    inner = shared(collate)
    batches = iter(forked(range(1), num_workers=1, collate_fn=lambda i: use(inner(i))))
    with pytest.raises(
        (TypeError, AttributeError), match=r"put shared\(\) around the whole collate_fn"
    ):
        next(batches)
    assert not list(batches)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_workers_cache_holds_only_what_its_batches_need(start):
    tilefill.ones(2**25, "u1")  # which a forked worker would inherit
    options = {"num_workers": 1, "multiprocessing_context": start, "collate_fn": cache_after}
    sizes, hits = np.transpose(list(DataLoader(range(60), **options)))
    assert sizes.max() <= 20 << 20 and hits[-1] - hits[0] >= 15


def cache_after(indices):
    """Sizes that grow, so that no block suits a later batch, and then stay."""
    tilefill.ones((1 + min(indices[0], 39)) << 19, "u1")
    return tilefill.cache_info().bytes, tilefill.cache_info().hits
