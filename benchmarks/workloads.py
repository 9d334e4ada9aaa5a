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
            like = None if x is self.x else x
            value, dtype = self.x.tolist(), self.x.dtype
            return lambda: tilefill.full(arguments[0], value, dtype, like=like)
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
