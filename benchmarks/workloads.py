"""The kinds of call that real projects make. `scale` multiplies each result's size."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

import tilefill
from benchmarks.timing import Contender


class Workload(NamedTuple):
    name: str
    operation: Literal["full", "tile", "repeat", "pad"]
    x: np.ndarray  # for full, the value
    # full: (shape,); tile: (multiples,); repeat: (counts, axes); pad: (widths, mode, value)
    arguments: tuple[Any, ...]

    def with_tilefill(self, x: Any = None) -> Contender:
        x, arguments = self.x if x is None else x, self.arguments
        if self.operation == "full":
            value, dtype = self.x.tolist(), self.x.dtype
            if x is self.x:
                return lambda: tilefill.full(arguments[0], value, dtype)
            return lambda: tilefill.full(arguments[0], value, dtype, like=x)
        if self.operation == "pad" and arguments[1] == "constant":
            return lambda: tilefill.pad(x, arguments[0], value=arguments[2])
        function = getattr(tilefill, self.operation)
        return lambda: function(x, *arguments[:2])


def noise(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 250, shape, np.uint8).astype(dtype)


def cpu_workloads(scale: int = 1) -> Iterator[Workload]:
    s, u8, f32 = scale, np.uint8, np.float32
    counts = np.random.default_rng(0).integers(0, 16, s * 10**6)
    yield Workload("full, small", "full", np.array(1.5, f32), ((s * 2**18,),))
    yield Workload("full, medium", "full", np.array(1.5, f32), ((s * 2**22,),))
    yield Workload("full, large", "full", np.array(1.5, f32), ((s * 2**26,),))
    yield Workload("colour canvas", "full", np.array([114, 7, 200], u8), ((s * 1080, 1920, 3),))
    yield Workload("tile a row", "tile", noise((1, 3), f32), ((s * 10**6, 1),))
    yield Workload("tile 2-D", "tile", noise((s * 1000, 1000), f32), ((4, 4),))
    yield Workload("grey to RGB", "repeat", noise((s * 1080, 1920, 1), u8), (3, (2,)))
    yield Workload("repeat heads", "repeat", noise((s, 8, 4096, 128), np.float16), (4, (1,)))
    yield Workload("upsample", "repeat", noise((s * 1080, 1920, 3), u8), (2, (0, 1)))
    yield Workload("repeat items", "repeat", noise(s * 10**6, np.int64), (10, (0,)))
    yield Workload("repeat by counts", "repeat", noise(s * 10**6, np.int64), (counts, (0,)))
    yield Workload(
        "letterbox",
        "pad",
        noise((s * 360, 640, 3), u8),
        (((s * 140,) * 2, (0, 0), (0, 0)), "constant", 114),
    )
    yield Workload(
        "pad feature maps",
        "pad",
        noise((s * 8, 64, 56, 56), f32),
        (((0, 0), (0, 0), (1, 1), (1, 1)), "constant", 0),
    )
    yield Workload(
        "pad reflect",
        "pad",
        noise((s * 1080, 1920, 3), u8),
        (((32, 32), (32, 32), (0, 0)), "reflect", None),
    )


def varied_workloads(seed: int) -> Iterator[Workload]:
    """The kinds of `cpu_workloads`, with other shapes, counts and dtypes."""
    rng, u8, none = np.random.default_rng(seed), np.uint8, (0, 0)

    def between(low: float, high: float) -> int:
        return round(low * (high / low) ** rng.random())

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def image(channels: int, rows: int = 1080) -> np.ndarray:
        return noise((between(rows / 2, rows * 1.5), between(rows, rows * 2.5), channels), u8)

    def real() -> Any:
        return pick(np.float16, np.float32, np.float32, np.float64)

    for name, size in {"small": 2**20, "medium": 2**24, "large": 2**27}.items():
        value = np.array(1.5, real())
        shape = (between(size / 2, size * 2) // value.itemsize,)
        yield Workload(f"full, {name}", "full", value, (shape,))
    colour = noise(pick(3, 4), u8)
    yield Workload("colour canvas", "full", colour, (image(len(colour)).shape,))
    row = noise((1, between(2, 12)), real())
    yield Workload("tile a row", "tile", row, ((between(4e6, 2e7) // row.nbytes, 1),))
    matrix = noise((between(300, 1200), between(300, 1200)), np.float32)
    yield Workload("tile 2-D", "tile", matrix, ((between(2, 5), between(2, 5)),))
    yield Workload("grey to RGB", "repeat", image(1), (3, (2,)))
    heads = noise((pick(1, 2), pick(2, 4, 8), between(1000, 5000), pick(64, 80, 128)), np.float16)
    yield Workload("repeat heads", "repeat", heads, (pick(2, 4, 7), (1,)))
    yield Workload("upsample", "repeat", image(pick(3, 4), 540), (pick(2, 3, 4), (0, 1)))
    items = noise(between(3e5, 2e6), pick(np.int32, np.int64))
    yield Workload("repeat items", "repeat", items, (between(2, 16), (0,)))
    counts = rng.integers(0, between(4, 24), len(items))
    yield Workload("repeat by counts", "repeat", items, (counts, (0,)))
    bars = [(between(20, 200),) * 2, none][:: pick(1, -1)]
    yield Workload("letterbox", "pad", image(3, 400), ((*bars, none), "constant", 114))
    side, border = pick(14, 28, 38, 75, 112), (pick(1, 1, 2, 3),) * 2
    maps = noise((pick(4, 8, 16), between(1e5, 4e5) // side**2, side, side), real())
    yield Workload("pad feature maps", "pad", maps, ((none, none, border, border), "constant", 0))
    border = (between(2, 64),) * 2
    yield Workload("pad reflect", "pad", image(3), ((border, border, none), "reflect", None))


def gpu_workloads() -> Iterator[Workload]:
    u8, f16, f32, none = np.uint8, np.float16, np.float32, (0, 0)
    yield Workload("colour canvas", "full", np.array([114, 7, 200], u8), ((64, 1080, 1920, 3),))
    yield Workload("repeat heads", "repeat", noise((8, 8, 8192, 128), f16), (4, (1,)))
    yield Workload("tile", "tile", noise((1000, 1000), f32), ((12, 12),))
    yield Workload("tile, odd rows", "tile", noise((999, 333), u8), ((32, 48),))
    yield Workload("upsample", "repeat", noise((16, 64, 256, 256), f16), (2, (2, 3)))
    yield Workload("grey to RGB", "repeat", noise((64, 1080, 1920, 1), u8), (3, (3,)))
    yield Workload(
        "pad", "pad", noise((64, 64, 224, 224), f16), ((none, none, (1, 1), (1, 1)), "constant", 0)
    )
    yield Workload(
        "pad reflect",
        "pad",
        noise((32, 64, 256, 256), f32),
        ((none, none, (3, 3), (3, 3)), "reflect", None),
    )
    yield Workload(
        "letterbox",
        "pad",
        noise((256, 360, 640, 3), u8),
        ((none, (140, 140), none, none), "constant", 114),
    )
    sides = (none, none, (106, 107), none)
    yield Workload("pad RGB", "pad", noise((256, 640, 427, 3), u8), (sides, "constant", 114))
