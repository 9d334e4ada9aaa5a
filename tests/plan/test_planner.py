"""Plans and their lowering, with no back end."""

import itertools

import numpy as np
import pytest
from support.calls import MODES

from tilefill._plan import rules
from tilefill._plan.layout import contiguous_strides, overlaps_itself
from tilefill._plan.lowering import Strides, lower
from tilefill._plan.maps import CONSTANT, IDENTITY, REFLECT


def lowered(plan, itemsize, out=None):
    out = out or contiguous_strides(plan.shape, itemsize)
    source = contiguous_strides(plan.source_shape, itemsize)
    loops = lower(plan, Strides(itemsize, out, source, (0,) * len(out)))
    return loops.itemsize, [(loop.map, loop.size, loop.source_stride) for loop in loops.loops]


@pytest.mark.parametrize(
    ("plan", "itemsize", "expected"),
    [
        (rules.fill((), (4, 5, 6)), 4, (4, [(IDENTITY, 120, 0)])),
        (rules.fill((3,), (4, 5, 3)), 1, (3, [(IDENTITY, 20, 0)])),
        (rules.tile((4, 5), (1, 1)), 8, (160, [])),
        (rules.tile((1, 3), (100, 1)), 4, (12, [(IDENTITY, 100, 0)])),
        (rules.repeat((4, 5, 1), (3,), (2,)), 1, (1, [(IDENTITY, 20, 1), (IDENTITY, 3, 0)])),
        (rules.pad((4, 5, 3), ((2, 2), (0, 0), (0, 0)), "constant"), 1, (15, [(CONSTANT, 8, 15)])),
        (
            rules.pad((2, 3, 5), ((0, 0), (0, 0), (1, 1)), "reflect"),
            2,
            (2, [(IDENTITY, 6, 10), (REFLECT, 7, 2)]),
        ),
    ],
)
def test_axes_merge_and_fold(plan, itemsize, expected):
    assert lowered(plan, itemsize) == expected


def test_a_transposed_reversed_target_is_written_in_memory_order():
    assert lowered(rules.fill((), (4, 5)), 4, out=(-4, 16)) == (4, [(IDENTITY, 20, 0)])


def test_plans_are_hashable_values():
    assert (
        len({rules.tile((2, 3), (2, 2)), rules.tile((2, 3), (2, 2)), rules.tile((2, 3), (2, 1))})
        == 2
    )


def _axes_and_indices():
    for length in (1, 2, 3, 5):
        source = np.arange(length)
        yield rules.repeat((length,), (3,), (0,)).axes[0], np.repeat(source, 3)
        for mode in MODES:
            options = {"constant_values": -1} if mode == "constant" else {}
            yield (
                rules.pad((length,), ((11, 12),), mode).axes[0],
                np.pad(source, (11, 12), mode, **options),
            )


def _gathered(axis, source):
    return [
        source[j] if 0 <= j < len(source) else -1 for j in map(axis.source_index, range(axis.size))
    ]


def test_every_window_reads_exactly_the_ranges_that_it_names():
    for axis, indices in _axes_and_indices():
        for start, end in itertools.combinations(range(axis.size + 1), 2):
            ranges, local = axis.window(start, end).localize()
            read = [index for part in ranges for index in part]
            assert _gathered(local, read) == indices[start:end].tolist()
            assert set(read) == set(indices[start:end].tolist()) - {-1}


def test_self_overlap_is_decided_exactly():
    for shape, strides in itertools.product(
        [(2, 3), (3, 3), (1, 4)], itertools.product(range(-7, 8), repeat=2)
    ):
        offsets = sorted(i * strides[0] + j * strides[1] for i, j in np.ndindex(shape))
        assert overlaps_itself(shape, strides, 2) == any(
            b - a < 2 for a, b in itertools.pairwise(offsets)
        )
