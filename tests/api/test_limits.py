"""Input that would take minutes, or all the memory, is refused in words before either is spent."""

import pytest
from support.processes import run_python

import tilefill

PREAMBLE = """
import collections, itertools, sys, numpy as np, tilefill
from tilefill import *
from tilefill.kernels import Window

def doubled(leaf, row=list):
    for _ in range(40):
        leaf = row([leaf, leaf])
    return leaf

class Endless(collections.abc.Sequence):
    __len__, __getitem__ = lambda self: 10**12, lambda self, index: 1

def peak():
    if sys.platform == "win32":
        import ctypes
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
        assert ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, 72)
        return counters[1]
    import resource
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

def refuse(call):
    before = peak()
    try:
        call()
    except (ValueError, TypeError) as error:
        assert peak() - before < 100_000_000, "it took over 100 MB"
        return str(error)
"""


def test_vast_rows_wherever_an_array_is_taken():
    code = """
vast = [
    doubled(1), doubled([]), doubled(object()), doubled(1, tuple), doubled(1, collections.deque),
    [1, doubled(1)], [[0] * 10**5] * 10**5, range(10**12), range(10**30), [range(10**5)] * 10**5,
    Endless(),
]
calls = [
    lambda x: tile(x, 1), lambda x: copy(x, "u1"), lambda x: copy(x, object), lambda x: full(1, x),
    lambda x: full(1, x, "f4"), lambda x: pad([1], 1, constant_values=x), lambda x: pad_batch(x),
    lambda x: pad_batch([x]), lambda x: pack([x], dtype="u1"), lambda x: repeat([1], x),
    lambda x: copy([1], mean=x), lambda x: Ragged([1], x), lambda x: Ragged([1], [0, 1])[x],
    lambda x: pad_batch([[1]], shape=1, at=x), lambda x: unpad([[1]], x),
    lambda x: Collate({"a": 0})([{"a": x}]), lambda x: pad_to(x, 1, truncate=True, dtype="u1"),
    lambda x: kernels.run("Tile", {"input": x, "multiples": [1]}),
]
for (i, call), (j, x) in itertools.product(enumerate(calls), enumerate(vast)):
    if "2**27" not in str(message := refuse(lambda: call(x))):
        print(i, j, message)
"""
    assert run_python(PREAMBLE + code) == ""


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("Window([(0, 4)]).split(10**10)", "2**20 at most"),
        ("Window(itertools.repeat((0, 1)))", "64 axes at most"),
        ("Collate({'a': 0})(range(10**12))", "2**27"),
        ("pad_batch(np.zeros(10**6))", "flat vector"),
        ("pad_batch([0.5] * 10**6)", "flat vector"),
        ("pack(np.broadcast_to(1, 10**12))", "flat vector"),
        ("repeat(da.ones((2, 2)), 10**8, (0, 1))", "chunks"),
        ("ones((10**9, 10**9), like=da.ones(1))", "chunks"),
    ],
)
def test_other_limits(call, words):
    setup = "import dask.array as da\n" * ("da." in call)
    assert words in run_python(f"{PREAMBLE}{setup}print(refuse(lambda: {call}))")


def test_rows_may_repeat_within_the_limit():
    row = [1] * 1000
    assert tilefill.pad_batch([row] * 1000).sum() == tilefill.tile([row] * 1000, 1).sum() == 10**6
    assert tilefill.pad_batch(range(2**16)).tolist() == list(range(2**16))
