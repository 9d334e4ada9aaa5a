"""Arguments as users bring them, bad input, and the shape faults that other libraries shipped."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import as_strided
from support.arrays import assert_same
from support.calls import MODES

import tilefill

X = np.arange(6, dtype=np.int32).reshape(2, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("pad", ([4, 5, 6], (4, 0), "reflect"), {}),
        ("pad", ([4], 2, "reflect"), {}),
        ("pad", ([[1, 2, 3], [7, 8, 9]], ((0, 1), (0, 0)), "reflect"), {}),
        ("pad", (np.zeros((0, 2), "i4"), ((1, 1), (0, 1))), {"constant_values": 6}),
        ("pad", (np.zeros((0, 2)), ((0, 0), (1, 1)), "edge"), {}),
        *[
            ("pad", (X, w), {})
            for w in (np.int8(1), (1,), [1, 2], [[1, 2]], [[1], [2]], np.array([[1, 2], [3, 4]]))
        ],
        *[
            ("pad", (X, 1), {"constant_values": v})
            for v in ((7,), (7, 8), [[7], [8]], [[1, 2], [3, 4]], np.int8(3))
        ],
        ("tile", ([[1, 2, 3]], (0, 2)), {}),
        ("tile", (np.zeros((3, 0)), (2, 5)), {}),
        *[
            ("tile", (X, reps), {})
            for reps in ((), 2, np.uint8(2), [2, 1, 2], np.array([2, 3]), range(1, 3), True)
        ],
        ("tile", (5, ()), {}),
        ("tile", ("text", 2), {}),
        ("tile", (pd.Series([1.5, 2.5]), 2), {}),
        ("repeat", (5, 3), {}),
        ("repeat", (5, 3, 0), {}),
        ("repeat", (X.T, 2), {}),
        ("repeat", (X, [2], 1), {}),
        ("repeat", (X, np.array([True, False]), np.int64(0)), {}),
        ("repeat", (X, np.array([1, 9, 2, 9, 0], ">i2")[::2], -1), {}),
        ("repeat", (X, pd.Series([1, 2]), 0), {}),
        ("repeat", ([], []), {}),
    ],
)
def test_equals_numpy(name, arguments, options):
    expected = getattr(np, name)(*arguments, **options)
    assert_same(getattr(tilefill, name)(*arguments, **options), np.asarray(expected))


def test_pad_widths_by_axis():
    assert_same(tilefill.pad(X, {-1: (1, 2)}), np.pad(X, ((0, 0), (1, 2))))


def test_counts_on_several_axes():
    assert_same(tilefill.repeat(X, ([2, 0], 2), (0, 1)), X.repeat([2, 0], 0).repeat(2, 1))


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_64_axes(backend):
    x, reps = np.arange(8).reshape((2,) + (1,) * 61 + (2, 2)), (2, 2) + (1,) * 61 + (2,)
    with tilefill.use_backend(backend):
        assert_same(tilefill.tile(x, reps).squeeze(), np.tile(x.reshape(2, 1, 2, 2), (2, 2, 1, 2)))
        widths = [(1, 0)] * 2 + [(0, 0)] * 62
        for mode in MODES:
            assert_same(tilefill.pad(x, widths, mode), np.pad(x, widths, mode))


def test_a_leading_axis_past_65535(engine):
    x = np.arange(65537 * 3, dtype="f4").reshape(-1, 3)
    result = tilefill.pad(engine.put(x), ((0, 0), (1, 1)), "reflect")
    assert_same(engine.get(result), np.pad(x, ((0, 0), (1, 1)), "reflect"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tilefill.full((2, -1), 0), ValueError, "full: sizes cannot be negative"),
        (lambda: tilefill.zeros(2.0), TypeError, "zeros: sizes must be whole"),
        (lambda: tilefill.ones((1,) * 65), ValueError, "ones: .*65 axes"),
        (lambda: tilefill.zeros((2**40, 2**40)), OverflowError, "64 bits"),
        (lambda: tilefill.full(2**60, 0, "u1"), MemoryError, "full: cannot allocate"),
        (lambda: tilefill.full((2, 3), [1, 2]), ValueError, "does not broadcast"),
        (lambda: tilefill.full(2, 0, device="cuda"), ValueError, "like="),
        (lambda: tilefill.full(2, 0, "nonsense"), TypeError, "not a dtype"),
        (lambda: tilefill.tile(X, (2, -1)), ValueError, "tile: .*negative"),
        (lambda: (tilefill.tile(X, (2,)), tilefill.tile(X, (2.0,))), TypeError, "whole numbers"),
        (lambda: tilefill.repeat(np.ones(4), 2**62), OverflowError, "repeat: .*64 bits"),
        (lambda: tilefill.repeat(np.ones(4), [2**62] * 4), OverflowError, "add up"),
        (lambda: tilefill.repeat(np.ones(2), np.array([1, 2**63], "u8")), OverflowError, "outside"),
        (
            lambda: tilefill.repeat([1, 2, 3], [3, -2, 1], out=np.zeros(2, int)),
            ValueError,
            "-2 at index 1",
        ),
        (lambda: tilefill.repeat(X, [1.5, 2], 0), TypeError, "whole numbers"),
        (lambda: tilefill.repeat(X, [1, 2], 1), ValueError, "2 counts for an axis of length 3"),
        (lambda: tilefill.repeat(X, 2, 2), np.exceptions.AxisError, "repeat: axis 2"),
        (lambda: tilefill.repeat(X, 2, (0, -2)), ValueError, "twice"),
        (lambda: tilefill.expand(X, (2, 6)), ValueError, "expand: cannot broadcast"),
        (lambda: tilefill.pad([1, 2, 3, 4], (-3, -2), "reflect"), ValueError, "crop more than"),
        (lambda: tilefill.pad(X, 1, "mean"), ValueError, "pad: mode 'mean'"),
        (lambda: tilefill.pad(X, 1.5), TypeError, "whole numbers"),
        (lambda: tilefill.pad(X, (1, 1, 2, 2)), ValueError, r"\(before, after\)"),
        (lambda: tilefill.pad([], 1, "wrap"), ValueError, "empty axis"),
        (lambda: tilefill.pad(X, 1, "edge", value=3), ValueError, "takes no constant"),
        (lambda: tilefill.pad(X, 1, constant_values=1, value=3), ValueError, "both"),
        (lambda: tilefill.pad(X, 1, constant_values=(1, 2, 3)), ValueError, "value="),
        (lambda: tilefill.tile(np.ma.masked_equal(X, 1), 2), TypeError, "MaskedArray"),
        (lambda: tilefill.fill(np.ma.masked_equal(X, 1), 2), TypeError, "MaskedArray"),
        (lambda: tilefill.full(2, np.ma.masked), TypeError, "Masked"),
        (lambda: tilefill.fill([1, 2], 0), TypeError, "cannot write into a list"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("view", "error", "message"),
    [
        (lambda m: m[:5], ValueError, "shape"),
        (lambda m: m[:6].view("u8"), TypeError, "holds uint64"),
        (lambda m: as_strided(m, (6,), (8,), writeable=False), ValueError, "read-only"),
        (lambda m: as_strided(m, (6,), (0,)), ValueError, "overlaps itself"),
        (lambda m: as_strided(m, (6,), (4,)), ValueError, "overlaps itself"),
    ],
)
def test_a_wrong_out_is_left_alone(view, error, message):
    memory = np.full(8, 77)
    with pytest.raises(error, match=message):
        tilefill.tile([4, 5, 6], 2, out=view(memory))
    assert (memory == 77).all()


def test_only_a_scalar_may_fill_a_view_that_overlaps_itself():
    cell = np.zeros(1)
    view = as_strided(cell, (3,), (0,))
    tilefill.fill(view, 4)
    with pytest.raises(ValueError, match="overlaps itself"):
        tilefill.fill(view, [5, 6, 7])
    assert cell[0] == 4


def test_values_and_counts_may_lie_inside_out():
    out = np.arange(12).reshape(4, 3)
    assert tilefill.fill(out, out[1, ::-1]).tolist() == [[5, 4, 3]] * 4
    out = np.array([1, 3, 2, 0, 0, 0])
    assert tilefill.repeat([7, 8, 9], out[:3], out=out).tolist() == [7, 8, 8, 8, 9, 9]
    out = np.arange(5)
    assert tilefill.pad([9], 2, value=out[::-1], out=out).tolist() == [4, 3, 9, 1, 0]


def test_memory_maps_as_input_and_out(tmp_path):
    source = np.memmap(tmp_path / "source", "i4", "w+", shape=(2, 3))
    source[:] = X
    out = np.memmap(tmp_path / "out", "i4", "w+", shape=(4, 5))
    assert tilefill.pad(source, 1, "wrap", out=out) is out
    out.flush()
    assert (tmp_path / "out").read_bytes() == np.pad(X, 1, "wrap").tobytes()
    assert type(tilefill.full_like(source, 1)) is np.ndarray


def test_results_are_ordinary_arrays():
    result = tilefill.tile(np.arange(100_000), 1)
    result.resize(200_000, refcheck=False)
    assert result[99_999] == 99_999 and not result[100_000:].any()


@pytest.mark.parametrize("shape", [4, (), [3, 4], (np.int8(2), 3, 4)])
@pytest.mark.parametrize("order", ["C", "F", "K"])
def test_like_with_another_shape(shape, order):
    for name, value in [("full_like", [7]), ("zeros_like", []), ("ones_like", [])]:
        options = {"order": order, "shape": shape, "device": "cpu"}
        result, expected = (getattr(xp, name)(X.T, *value, **options) for xp in (tilefill, np))
        assert np.array_equal(result, expected) and result.flags.owndata
        assert (result.dtype, result.strides) == (expected.dtype, expected.strides)


def test_like_refuses_a_bad_shape_or_device():
    with pytest.raises(ValueError, match="zeros_like: sizes cannot be negative"):
        tilefill.zeros_like(X, shape=-1)
    with pytest.raises(ValueError, match="cannot be put on device 'cuda'"):
        tilefill.ones_like(X, device="cuda")


@pytest.mark.parametrize("counts", [([1, 2, 0],), [np.array([1, 2, 0])], np.array([[1, 2, 0]])])
@pytest.mark.parametrize("axis", [(0,), [0], np.array([0])])
def test_a_tuple_of_one_axis_takes_a_tuple_of_one_entry(counts, axis):
    assert tilefill.repeat([5, 6, 7], counts, axis).tolist() == [5, 6, 6]
    assert tilefill.repeat([5, 6, 7], counts[0], axis).tolist() == [5, 6, 6]
