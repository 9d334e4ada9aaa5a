"""Huge results, forks, races, exhaustion, leaks, and the extension's own bounds checks."""

import contextlib
import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.engines import tuned
from support.processes import meddling, real_linux_only, run_python

import tilefill
from tilefill import _tilefill_native as native
from tilefill._plan import Axis, Plan, rules
from tilefill._plan.maps import CONSTANT, COUNTS, IDENTITY, ITEMS, PACKED, RAGGED, REFLECT, REPEAT
from tilefill._run import system


@pytest.mark.skipif(system.memory_limit() < 12 << 30, reason="needs 12 GiB of memory")
@pytest.mark.parametrize(
    ("call", "size", "expected"),
    [
        (lambda x: tilefill.tile(x, 1431655766), 2**32 + 2, lambda i: i % 3),
        (
            lambda x: tilefill.repeat(x, [2**31 + 5, 2**31, 9]),
            2**32 + 14,
            lambda i: (i >= 2**31 + 5) + 1 * (i >= 2**32 + 5),
        ),
        (
            lambda x: tilefill.pad(x, (2**31 + 8, 1), "reflect"),
            2**31 + 12,
            lambda i: 2 - abs(i % 4 - 2),
        ),
    ],
)
def test_results_past_32_bits(call, size, expected):
    result = call(np.arange(3, dtype=np.uint8))
    edges = [np.arange(edge - 100, edge + 100) for edge in (100, 2**31, 2**32, size - 100)]
    indices = np.concatenate([*edges, np.arange(0, size, 65521)])
    indices = indices[indices < size]
    assert result.shape == (size,) and np.array_equal(result[indices], expected(indices))


@real_linux_only
def test_fork_while_other_threads_are_inside_a_call():
    code = """
        import os, signal, threading, tilefill
        def churn():
            while running:
                tilefill.full(2**21, 1)
        running = True
        threads = [threading.Thread(target=churn) for _ in range(2)]
        for thread in threads:
            thread.start()
        statuses = []
        for _ in range(30):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                right = (tilefill.full(2**21, 7) == 7).all()
                os._exit(0 if right and len(os.listdir("/proc/self/task")) == 3 else 1)
            statuses.append(os.waitpid(child, 0)[1])
        running = False
        print(set(statuses))
    """
    assert run_python(code, TILEFILL_NUM_THREADS="3") == "{0}"


def test_many_concurrent_callers():
    def work(seed):
        x = np.full((100 + seed, 300), seed, np.int32)
        return all(
            np.array_equal(tilefill.pad(x, 40, "edge"), np.pad(x, 40, "edge")) for _ in range(20)
        )

    with tuned(threads=True), ThreadPoolExecutor(16) as pool:
        assert all(pool.map(work, range(32)))


@real_linux_only
def test_running_out_of_address_space():
    code = """
        import os, resource, numpy as np, tilefill
        out, threads = np.zeros(2**22), len(os.listdir("/proc/self/task"))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**20, resource.RLIM_INFINITY))
        try:
            tilefill.full(2**24, 1)
        except MemoryError:
            print("refused")
        print(tilefill.fill(out, 3).min(), len(os.listdir("/proc/self/task")) - threads)

        resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 2**20, resource.RLIM_INFINITY))
        tilefill.set_num_threads(1)
        tilefill.full(60 * 2**20, 1, "u1")
        print(tilefill.full(120 * 2**20, 2, "u1").min())  # fits only once the cache gives way
    """
    assert run_python(code, TILEFILL_NUM_THREADS="4").split() == ["refused", "3.0", "0", "2"]


@real_linux_only
def test_a_refused_allocation_reserves_nothing():
    # After a failure, malloc may keep 64 MiB for a new arena, and always does if 128 are free.
    code = """
        import resource, tilefill
        def used():
            return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        tilefill.full(2**20, 1)  # malloc has one arena until there are threads
        tilefill.empty_cache()
        before = used()
        resource.setrlimit(resource.RLIMIT_AS, (before + 200 * 2**20, resource.RLIM_INFINITY))
        for make in (tilefill.ones, tilefill.zeros):
            try:
                make(300 * 2**20, "u1")
            except MemoryError:
                print((used() - before) >> 24)
    """
    assert run_python(code, TILEFILL_NUM_THREADS="2").split() == ["0", "0"]


@real_linux_only
def test_the_cache_gives_way_to_every_temporary():
    pytest.importorskip("torch")
    code = """
        import resource, numpy as np, tilefill, torch
        torch.set_num_threads(1)
        x = np.ones(2**23, "i1")
        halves, numbers = torch.ones(2**24, dtype=torch.bfloat16), x.tolist()
        quantized = tilefill.QuantizedArray(x, tilefill.Quantization(1, 0))
        weights, counts = torch.ones(2**23, dtype=torch.float64, requires_grad=True), x.astype("i8")
        tilefill.tile(weights[:1], 1)  # imports what a gradient needs
        def on_numpy():
            with tilefill.use_backend("numpy"):
                tilefill.repeat(x[:2], [2**23, 1])
        calls = [
            lambda: tilefill.pad_batch([x], dtype="f8"),
            lambda: tilefill.pad_batch([halves], dtype=torch.float16),
            lambda: tilefill.tile(numbers, 1),
            lambda: tilefill.full(len(x), x, "f8"),
            lambda: tilefill.repeat(x, x),
            lambda: tilefill.kernels.run("Repeat", {"input": x, "repeats": numbers}),
            lambda: tilefill.repeat(weights, counts),
            lambda: tilefill.pad(weights, 0, value=weights.detach()),
            lambda: tilefill.pad_batch([[1]], shape=2**26, dtype="u1", return_mask=True),
            quantized.dequantize,
            on_numpy,
        ]
        for call in calls:
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            tilefill.empty_cache()
            tilefill._tilefill_native.empty((500 * 2**20,), x.dtype)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 20 * 2**20, resource.RLIM_INFINITY))
            cached = tilefill.cache_info().bytes >> 20
            call()
            print(cached, tilefill.cache_info().bytes >> 20 < 500)
    """
    printed = run_python(code, TILEFILL_NUM_THREADS="1", TILEFILL_CACHE_BYTES=str(2**29))
    assert printed.splitlines() == ["500 True"] * 11


def test_exit_with_results_and_callers_alive():
    code = """
        import threading, numpy as np, tilefill
        kept = [tilefill.full(2**20, 1) for _ in range(3)]
        kept.pop()
        kept.append(kept)
        def churn():
            while True:
                tilefill.full(2**18, 1)
        def cast_counts():  # NumPy gives up the GIL, inside native code
            x, counts = np.zeros(20_000, "u1"), np.ones(20_000, "i4")
            while True:
                tilefill.repeat(x, counts)
        for work in (churn, cast_counts):
            threading.Thread(target=work, daemon=True).start()
        print(tilefill.full(2**22, 1).sum())
    """
    assert {run_python(code) for _ in range(5)} == {str(2**22)}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no timer that sends a signal")
def test_an_interrupt_while_counts_are_read_is_not_lost():
    code = """
        import signal, numpy as np, tilefill
        x, counts = np.zeros(2_000_000, "u1"), np.ones(2_000_000, "i4")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            for _ in range(200):
                tilefill.repeat(x, counts)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(code) == "interrupted"


def test_counts_changed_during_a_call():
    x, counts = np.arange(1, 50_001), np.full(50_000, 4)
    memory = np.zeros(200_200, int)

    def change():
        for value in (0, -5, 2**62, 9, 4, 4, 4):
            counts[::3] = value

    table, plan = native.Counts(counts), rules.repeat_by_counts(x.shape, 0, 50_000, 200_000)

    def check():
        memory[:] = 0
        native.launch(plan, memory[100:-100], x, None, table, None)
        assert memory[100:-100].min() >= 1 and memory.max() <= 50_000
        assert not memory[:100].any() and not memory[-100:].any()

    for value in (0, -500, 2**62, 9):  # the worst that a race can do: a change after the check
        counts[1::3] = value
        check()
    with meddling(change):
        for _ in range(100):
            check()


def test_lists_changed_during_a_call():
    rows = [[1000] * 500 for _ in range(20)]

    def change():
        for row in rows:
            row.clear()
            row.extend([int("1000")] * 700)

    with meddling(change):
        for _ in range(200):
            assert set(np.unique(tilefill.pad_batch(rows, dtype=int))) <= {0, 1000}


def test_no_growth_over_100_000_mixed_calls():
    x, out, token, dtype = np.ones((3, 3)), np.ones((6, 6)), object(), np.dtype("f8")
    kernel = tilefill.kernels.configure("Tile", {"input": x, "multiples": [2, 2]})

    def refused():
        with contextlib.suppress(OverflowError):
            tilefill.full(2, 300, "u1")

    calls = [
        lambda: tilefill.full(3, 1.5, dtype),
        lambda: tilefill.full(3, token),
        lambda: tilefill.zeros(3, np.dtypes.StringDType()),
        lambda: tilefill.tile(x, (2, 2), out=out),
        lambda: tilefill.repeat(x, [1, 2, 3], 0),
        lambda: tilefill.pad(x, 1, "reflect"),
        lambda: tilefill.pad_batch([x, x[:1]], return_mask=True),
        lambda: tilefill.pad_batch([[1000, 2], [3.5]]),
        kernel.run,
        refused,
    ]

    def usage(rounds):
        for call in calls * rounds:
            call()
        gc.collect()
        return np.array(
            [tracemalloc.get_traced_memory()[0], *map(sys.getrefcount, (x, out, token, dtype))]
        )

    tracemalloc.start()
    try:
        before = usage(300)
        growth = usage(10_000) - before
    finally:
        tracemalloc.stop()
    assert growth[0] < 100_000 and abs(growth[1:]).max() < 50


UNSUITED, COLOUR = "does not suit", np.ones(3, np.uint8)
# Each runs on an out of 8 bytes, a source of 4, a constant of 1, and four counts of 1.
PLANNER_BUGS = {
    "writes past the end": ([Axis(REFLECT, 9, 4)], {}, UNSUITED),
    "reads past the end": ([Axis(IDENTITY, 8, 4)], {}, "reaches outside"),
    "starts before the source": ([Axis(IDENTITY, 8, 4, -1)], {}, "reaches outside"),
    "steps that overflow": ([Axis(REFLECT, 8, 4, 0, 2**62)], {}, "64 bits"),
    "no step": ([Axis(REFLECT, 8, 4, 0, 0)], {}, UNSUITED),
    "a source of wider items": ([Axis(REFLECT, 8, 4)], {"source": np.ones(4, "u2")}, UNSUITED),
    "mirrors more than the source has": ([Axis(REFLECT, 8, 5)], {}, UNSUITED),
    "stretches a source of one": ([Axis(REFLECT, 8, 4)], {"source": np.ones(1, "u1")}, UNSUITED),
    "mirrors an empty axis": ([Axis(REFLECT, 8, 0)], {"source": np.ones(0, "u1")}, "outside"),
    "repeats past the source": ([Axis(REPEAT, 8, 4, 1, copies=2)], {}, "repeat reads outside"),
    "more output than the counts give": ([Axis(COUNTS, 8, 4)], {}, "wrong counts"),
    "pads with no constant": ([Axis(CONSTANT, 8, 4)], {"constant": None}, "reaches outside"),
    "a colour of another length": ([Axis(CONSTANT, 8, 4)], {"constant": COLOUR}, UNSUITED),
    "a batch with no items": ([Axis(PACKED, 8, 4)], {}, "items do not match"),
    "a ragged axis with no batch": ([Axis(RAGGED, 8, 4)], {}, "out of place"),
    "an unknown map": ([Axis(77, 8, 4)], {}, "unknown index map"),
}


@pytest.mark.parametrize(("axes", "changed", "message"), PLANNER_BUGS.values(), ids=PLANNER_BUGS)
def test_a_planner_bug_raises_instead_of_corrupting_memory(axes, changed, message):
    memory, counts = np.zeros(64, np.uint8), native.Counts(np.ones(4, np.int64))
    operands = {"source": np.ones(4, np.uint8), "constant": np.ones(1, np.uint8), **changed}
    with pytest.raises((ValueError, OverflowError), match=message):
        native.launch(Plan("Pad", tuple(axes)), memory[16:24], *operands.values(), counts, None)
    assert not memory.any()


def test_the_extension_refuses_references_and_short_items():
    with pytest.raises(ValueError, match=UNSUITED):
        native.launch(rules.copy((1,)), np.empty(1, object), np.zeros(1), None, None, None)
    plan = Plan("PadBatch", (Axis(ITEMS, 1, 1), Axis(IDENTITY, 4, 4)))
    items, zero = native.Batch.of_views((np.ones(3, "u1"),)), np.zeros((), "u1")
    with pytest.raises(ValueError, match="smaller than"):
        native.launch(plan, np.zeros((1, 4), "u1"), items, zero, None, None)


@pytest.mark.parametrize(("size", "is_packed"), [(7, True), (5, True), (6, False)])
def test_packed_items_must_fill_their_loop(size, is_packed):
    items = native.Batch.of_views((np.ones(3, "u1"),) * 2)
    plan, out = Plan("Pack", (Axis(PACKED, size, 2),)), np.zeros(size, "u1")
    with pytest.raises(ValueError, match="packed"):
        native.launch(plan, out, items.packed() if is_packed else items, out[:1].copy(), None, None)
    assert not out.any()
