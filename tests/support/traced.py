"""Calls of every array function, for a float32 `x` of shape (rows, 3) in any library."""

import numpy as np

import tilefill
from support.calls import MODES

COLOUR = np.array([1.5, 2, 3])
CALLS = {
    "tile": lambda x: tilefill.tile(x, (2, 1, 3)),
    "tile by a size": lambda x: tilefill.tile(x[:1], (x.shape[0], 2)),
    "expand": lambda x: tilefill.expand(x[:, :1], (2, x.shape[0], 4)),
    "repeat": lambda x: tilefill.repeat(x, 2, (0, 1)),
    "repeat, flat": lambda x: tilefill.repeat(x.T, 2),
    "repeat by a size": lambda x: tilefill.repeat(x, x.shape[0], 1),
    "counts": lambda x: tilefill.repeat(x, [1, 0, 2], 1),
    "copy": lambda x: tilefill.copy(x.T),
    "nothing to pad": lambda x: tilefill.pad(x, 0),
    "zeros around": lambda x: tilefill.pad(x, ((1, 2), (0, 3))),
    "by side": lambda x: tilefill.pad(x, 1, constant_values=((1, 2), (3, 4.5))),
    "a colour": lambda x: tilefill.pad(x, {0: (1, 2)}, value=(1.5, 2, 3)),
    "NumPy's colour": lambda x: tilefill.pad(x, ((1, 2), (0, 0)), value=COLOUR),
    "a crop": lambda x: tilefill.pad(x, ((1, 0), (-1, 2)), value=-0.1),
    "a crop past the end": lambda x: tilefill.pad(x, ((0, 0), (-4, 3)), value=7),
    "pad by a size": lambda x: tilefill.pad(x, ((0, x.shape[0]), (0, 0)), value=-np.inf),
    **{mode: lambda x, mode=mode: tilefill.pad(x, ((5, 1), (-1, 7)), mode) for mode in MODES[1:]},
    "to a multiple": lambda x: tilefill.pad_to(x, axis=0, multiple_of=4, value=9),
    "to a size": lambda x: tilefill.pad_to(x, 5, axis=0, side="center", truncate="left"),
    "normalise": lambda x: tilefill.pad(x, {0: 1}, scale=3, mean=(0.1, 0.2, 0.3), std=COLOUR),
    "narrow": lambda x: tilefill.copy(x, np.float16, std=7, order="F"),
    "a checked cast": lambda x: tilefill.copy(x * 100, "int16"),
    "full": lambda x: tilefill.full((x.shape[0], 3), COLOUR, x.dtype, like=x),
    "full of a size": lambda x: tilefill.full(x.shape[0], x.shape[0], np.int32, like=x),
    "zeros and ones": lambda x: tilefill.zeros(x.shape, x.dtype, like=x) + tilefill.ones_like(x),
    "like": lambda x: tilefill.full_like(x, 7, np.int8, shape=(2, x.shape[0])),
    "a batch": lambda x: tilefill.pad_batch([x, x[:1, :2], x[1:]], 5, side="left"),
    "a converted batch": lambda x: tilefill.pad_batch([x, x[:1]], COLOUR, axis=0, std=COLOUR),
    "a placed batch": lambda x: tilefill.pad_batch([x, x], axis=0, shape=4, at=[-1, 2]),
    **{
        f"a batch, {mode}": lambda x, mode=mode: tilefill.pad_batch(
            [x, x[:1, :2]], mode=mode, side="center", multiple_of=(4, 4), std=2
        )
        for mode in ("edge", "reflect")
    },
    "a mask": lambda x: tilefill.pad_batch([x[:1], x], multiple_of=4, return_mask=True)[1],
}
# Their results are no tensors, so torch.compile runs them between graphs.
RAGGED_CALLS = {
    "pack": lambda x: tilefill.pack([x, x[:1]], dtype=np.float16).values,
    "pack two axes": lambda x: tilefill.pack([x, x[:1, :2]], axis=(1, 0), std=2).values,
    "positions": lambda x: tilefill.pack([x, x[:1]]).positions(),
    "unpad": lambda x: tilefill.unpad(x[:2], [[1, 0, 1], [0, 1, 0]]).values,
    "rows": lambda x: tilefill.pad_batch(tilefill.Ragged(x, [0, 0, 2])[[1, 0]], 9),
    "no rows": lambda x: tilefill.pad_batch(tilefill.Ragged(x, [0])),
    "stacked rows": lambda x: tilefill.pad_batch(x, shape=4),
    "lists and nothing": lambda x: tilefill.pad_batch([x, [], [[1, 2, 3]]], dtype=np.float16),
    "collate": lambda x: tilefill.Collate({"a": 0})([{"a": x, "b": x}, {"a": x[1:], "b": x}])["b"],
}


def sample(rows):
    return np.random.default_rng(rows).random((rows, 3), np.float32)
