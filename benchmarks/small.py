"""Calls so small that their overhead is all there is, on one shape and on ever new ones."""

import compileall
import functools
import itertools
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import tilefill
from benchmarks.timing import Contender, Table, check_bytes, geometric_mean, race
from benchmarks.workloads import noise

# Each takes a module, an array and its shape.
Calls = Mapping[str, Callable[[Any, Any, tuple[int, ...]], Any]]

# More than any cache holds, so that none is ever found in one.
NEW_SHAPES = list(itertools.product(range(1, 13), range(1, 13), range(1, 5), range(1, 4)))
COUNTS = [np.arange(length) % 3 + 1 for length in range(13)]

ARRAY_CALLS: Calls = {
    "full": lambda xp, x, shape: xp.full(shape, 1.5, np.float32),
    "full, float16": lambda xp, x, shape: xp.full(shape, 1.5, np.float16),
    "full, complex64": lambda xp, x, shape: xp.full(shape, 1.5, np.complex64),
    "ones": lambda xp, x, shape: xp.ones(shape, np.int64),
    "full_like": lambda xp, x, shape: xp.full_like(x, 7),
    "zeros_like": lambda xp, x, shape: xp.zeros_like(x),
    "ones_like": lambda xp, x, shape: xp.ones_like(x),
    "tile": lambda xp, x, shape: xp.tile(x, (2, 2)),
    "repeat": lambda xp, x, shape: xp.repeat(x, 2, 0),
    "repeat by counts": lambda xp, x, shape: xp.repeat(x, COUNTS[shape[0]], 0),
    "pad": lambda xp, x, shape: xp.pad(x, (1, 2)),
}


def in_turn(calls: Iterable[Contender]) -> Contender:
    turns = itertools.cycle(calls)
    return lambda: next(turns)()


def _contender(call: Callable[..., Any], module: Any, arrays: list[Any]) -> Contender:
    calls = [functools.partial(call, module, x, tuple(x.shape)) for x in arrays]
    return calls[0] if len(calls) == 1 else in_turn(calls)


def _table(peer: str, ours: Calls, theirs: Calls, module: Any, wrap: Callable[[Any], Any]) -> None:
    columns = "one shape", peer, f"x {peer}", "new shapes", peer, f"x {peer}"
    table = Table(f"small float32 calls beside {peer} (µs)", "call", *columns)
    regimes = [
        [wrap(noise(shape, np.float32)) for shape in each] for each in ([(8, 8)], NEW_SHAPES)
    ]
    ratios = []
    for name in ours:
        row = []
        for arrays in regimes:
            contenders = {
                "tilefill": _contender(ours[name], tilefill, arrays),
                peer: _contender(theirs[name], module, arrays),
            }
            check_bytes(contenders, oracle=peer)
            mine, other = race(contenders, rounds=15, seconds=0.004).values()
            row += [mine, other, other / mine]
        table.row(name, *row)
        ratios.append(row[2::3])
    one, new = map(geometric_mean, zip(*ratios, strict=True))
    table.row("**geometric mean**", "", "", one, "", "", new)


def _tensors() -> None:
    import torch

    pad = torch.nn.functional.pad
    ours: Calls = {
        "full": lambda xp, x, shape: xp.full(shape, 1.5, torch.float32),
        **{name: ARRAY_CALLS[name] for name in ("full_like", "tile", "repeat", "pad")},
    }
    theirs: Calls = {
        **ours,
        "full": lambda xp, x, shape: xp.full(shape, 1.5, dtype=torch.float32),
        "repeat": lambda xp, x, shape: xp.repeat_interleave(x, 2, 0),
        "pad": lambda xp, x, shape: pad(x, (1, 2) * len(shape)),
    }
    _table("torch", ours, theirs, torch, torch.from_numpy)


def _zeros() -> None:
    table = Table("other small calls (µs)", "call", "tilefill", "NumPy", "x NumPy")
    calls = {"tilefill": lambda: tilefill.zeros((8, 8)), "NumPy": lambda: np.zeros((8, 8))}
    mine, other = race(calls).values()
    table.row("zeros", mine, other, other / mine)


def run() -> None:
    _table("NumPy", ARRAY_CALLS, ARRAY_CALLS, np, np.asarray)
    _zeros()
    _tensors()
    # An install compiles the bytecode, so compiling must not count towards the import's time.
    compileall.compile_dir(os.path.dirname(tilefill.__file__), quiet=1)
    code = "import numpy, time; t = time.time(); import tilefill; print(time.time() - t)"
    seconds = statistics.median(
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)
    )
    print(f"\n`import tilefill` takes {seconds * 1e3:.0f} ms on top of NumPy.")
