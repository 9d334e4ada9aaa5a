"""Calls from many threads. They mean most on free-threaded Python."""

import contextlib
import itertools
import sysconfig
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import assert_same
from support.engines import tuned
from support.processes import meddling, run_python

import tilefill
from tilefill import _tilefill_native as native
from tilefill import kernels

THREADS = 4
X = np.arange(6 * 50, dtype=np.int32).reshape(6, 50)
ROWS = [list(range(1000, 1000 + n)) for n in (5, 40, 17)]
BATCH = np.array([row + [0] * (40 - len(row)) for row in ROWS])


def on_threads(work, times):
    """All start together. Returns everything that `work` gave."""
    start = threading.Barrier(THREADS)

    def repeated(_):
        start.wait()
        return [work() for _ in range(times)]

    with ThreadPoolExecutor(THREADS) as pool:
        return list(itertools.chain(*pool.map(repeated, range(THREADS))))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    code = "import sys, tilefill, tilefill.kernels, tilefill.numpy; print(sys._is_gil_enabled())"
    assert run_python(code) == "False"


def every_kind_of_call():
    """The threads share every input, collator and kernel."""
    collate = tilefill.Collate({"ids": 0}, mask="mask")
    samples = [{"ids": row, "n": len(row)} for row in ROWS]
    kernel = kernels.configure("Tile", {"input": X, "multiples": [2, 1]})
    ragged, large = tilefill.pack(ROWS), np.tile(X, (300, 1))
    calls = [
        (lambda: tilefill.full((3, 4), 7), np.full((3, 4), 7)),
        (lambda: tilefill.tile(X, [300, 1]), large),
        (lambda: tilefill.copy(large.T, "f4", std=2), (large.T / 2).astype("f4", order="C")),
        (lambda: tilefill.repeat(X, [0, 1, 2, 3, 4, 5], 0), X.repeat(range(6), 0)),
        (lambda: tilefill.pad(X, [[1, 2], [3, 4]], "wrap"), np.pad(X, [[1, 2], [3, 4]], "wrap")),
        (lambda: tilefill.pad(X, 1, value=[9] * 52), np.pad(X, 1, constant_values=9)),
        (lambda: tilefill.pad_batch(ROWS), BATCH),
        (lambda: tilefill.pad_batch(ragged), BATCH),
        (lambda: collate(samples)["ids"], BATCH),
        (kernel.run, np.tile(X, (2, 1))),
    ]

    def check():
        for call, expected in calls:
            assert_same(call(), expected)

    check()  # ThreadSanitizer cannot see Python hand what a first call makes to another thread
    return check


def changing_settings():
    counts, tables = itertools.cycle([1, 3, 2]), itertools.cycle(native.instruction_sets())

    def change():
        tilefill.set_num_threads(next(counts))
        native.tune(next(tables), 4096, 0)
        tilefill.empty_cache()

    return change


def changing_the_registry():
    def change():
        kernels.register_backend("passing", priority=50, kernels_from="numpy")
        for name in ("Tile", "PadBatch"):
            kernels.register(name, "passing", kernels.get(name, "cpu").func, setup=id)
        kernels.unregister_backend("passing")

    return change


@pytest.mark.parametrize("changing", [changing_settings, changing_the_registry])
def test_calls_are_right_while_another_thread_changes_things(changing):
    check = every_kind_of_call()
    with tuned(), meddling(changing()):
        on_threads(check, 15)


def test_threads_may_share_tensors():
    torch = pytest.importorskip("torch")
    rows, x = [torch.tensor(row) for row in ROWS], torch.from_numpy(X)
    collate = tilefill.Collate({0: 0}, like=torch.Tensor)

    def check():
        own = torch.ones(3, requires_grad=True)
        tilefill.tile(own, 2).sum().backward()
        assert own.grad.tolist() == [2, 2, 2]
        assert_same(tilefill.tile(x, (300, 1)).numpy(), np.tile(X, (300, 1)))
        for items in (rows, ROWS):
            assert_same(collate([(row,) for row in items])[0].numpy(), BATCH)

    with tuned(), meddling(changing_settings()):
        on_threads(check, 30)


def test_first_calls_may_come_together():
    code = """
        import threading, numpy as np, tilefill
        start, results = threading.Barrier(8), []
        def work():
            start.wait()
            padded = tilefill.pad(tilefill.pad_batch([[1, 2], [3]]), 1, order="F")
            results.append(tilefill.tile(padded, (1000, 1000)).sum())
        threads = [threading.Thread(target=work) for _ in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(*results)
    """
    assert run_python(code).split() == ["6000000"] * 8


def refilling(rows, make):
    """Each change frees a row's entries, and the memory that points to them."""
    lengths = itertools.cycle([300, 3, 700, 1, 40])

    def change():
        for row in rows:
            row[:] = [make() for _ in range(next(lengths))]
            row.append(make())
            row[0] = make()

    change()
    return change


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: int("1000"), None),
        (lambda: float("1.5"), "f4"),
        (lambda: np.int16(1000), None),
        (lambda: np.complex128(2j), None),
        (lambda: [int("1000"), int("1000")], None),
        (lambda: "é".join("ab"), "T"),
        (lambda: "-".join("ab"), "S3"),
        (lambda: np.str_("ab"), None),
        (lambda: "é".join("ab"), object),
    ],
)
def test_rows_may_change_while_they_are_read(make, dtype):
    rows, element = [[] for _ in range(4)], np.array(make(), dtype)
    padding = np.zeros((), element.dtype)[()]

    def check():
        batch, mask = tilefill.pad_batch(rows, padding, dtype=dtype, axis=0, return_mask=True)
        assert (batch[mask] == element).all() and mask[:, :1].all()

    with meddling(refilling(rows, make)):
        on_threads(check, 40)


def test_lists_that_numpy_reads_may_change_too():
    row = []

    def check():
        for result in (tilefill.tile([row], 2), tilefill.pad_batch([row, np.full(2, 1000)], 1000)):
            assert (result == 1000).all()

    with meddling(refilling([row], lambda: int("1000"))):
        on_threads(check, 300)


def test_a_collate_lets_go_of_its_arrays_at_once():
    for make in [
        lambda array: tilefill.Collate({"ids": 0}, like=array),
        lambda array: tilefill.Collate({"ids": {"std": array}}),
    ]:
        array = np.ones(1)
        make(array)([{"ids": [1.0]}])
        held = weakref.ref(array)
        del array
        assert held() is None


def test_items_and_samples_may_change_while_they_are_read():
    items, samples = [], [{"ids": [7], "n": 7} for _ in range(5)]
    collate, refill = tilefill.Collate({"ids": 7}), refilling([items], lambda: np.full(3, 7))

    def change():
        refill()
        for sample in samples:
            sample["ids"], sample["n"] = [int("7")] * len(items), np.int64(7)

    def check():
        results = [tilefill.pad_batch(items), tilefill.pack(items).values]
        assert all((each == 7).all() for each in [*results, *collate(samples).values()])

    with meddling(change):
        on_threads(check, 40)


def test_arguments_may_change_while_they_are_read():
    """Each entry is read as it was at some moment, or the list is refused."""
    x, sizes, pair = np.ones((2, 2), np.uint8), [300, 300], [300, 300]
    options = itertools.cycle(["301 301", "300 300 1 1 1 1 1 1 1 1 1", "300 300"])

    def change():
        sizes[:], pair[:] = (map(int, text.split()) for text in [next(options)] * 2)

    def shapes():
        found = [tilefill.full(sizes, 1, "u1").shape[:2]]
        for call in [
            lambda: tilefill.pad(x, [pair, (0, 0)]),
            lambda: tilefill.repeat(x, sizes, 0),
            lambda: tilefill.pad_to(x, sizes),
        ]:
            with contextlib.suppress(ValueError):
                found.append(call().shape)
        return found

    with meddling(change):
        found = set(itertools.chain(*on_threads(shapes, 60)))
    assert found <= {*itertools.product([300, 301], repeat=2), *[(n, 2) for n in range(600, 605)]}
