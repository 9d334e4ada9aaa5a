"""A kernel registered under a built-in name runs every job of that name, or the call raises."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from support.arrays import assert_same
from support.properties import for_all

import tilefill
from tilefill import Ragged, kernels

pytestmark = pytest.mark.usefixtures("restored_registry")
X = np.arange(1, 13, dtype="i2").reshape(3, 4)


@pytest.fixture
def seen(restored_registry):
    """The names of the kernels that have run, on a back end that passes each call on."""
    names = []

    def noting(call):
        names.append(call.name)
        kernels.get(call.name, "cpu").func(call)

    kernels.register_backend("noting", priority=20)
    for kernel in kernels.for_backend("cpu"):
        kernels.register(kernel.name, "noting", noting)
    return names


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("Pad", lambda: tilefill.pad(X, (-1, 2))),
        ("Pad", lambda: tilefill.pad(X, 1, order="F")),
        ("Pad", lambda: tilefill.pad(X.T, (-2, 1), "wrap", std=2, order="K")),
        ("Pad", lambda: tilefill.pad_to(X * 25, 2, truncate=True, dtype="u1")),
        ("Pad", lambda: tilefill.pad(X.astype(object), 1, dtype="i4")),
        ("Pad", lambda: tilefill.pad([2**63 + 1, 1], 1, dtype="u8")),
        ("MirrorPad", lambda: tilefill.pad(X, (1, -1), "reflect", std=2)),
        ("Fill", lambda: tilefill.full((2, 2), (1, 2), order="F")),
        ("Fill", lambda: tilefill.fill(torch.ones(2, requires_grad=True) * 1, 5).detach().numpy()),
        ("ZerosLike", lambda: tilefill.zeros_like(X.T, order="K")),
        ("BroadcastTo", lambda: tilefill.copy(X, "f4", order="F")),
        ("PadBatch", lambda: tilefill.pad_batch([X, X.T], side="center", order="F")),
        ("Pack", lambda: tilefill.pack([X, [], X[:1]], dtype="f4").values),
        ("ExtendBatch", lambda: tilefill.pad_batch([X, X.T], mode="symmetric", std=2)),
        ("ExtendBatch", lambda: tilefill.pad_batch([X, X], mode="edge")),
        ("ExtendBatch", lambda: tilefill.pad_batch(X, mode="wrap", shape=3, at=[-2, 0, 2])),
        ("Pack", lambda: tilefill.pack([X, X[:1]], axis=(1, 0), std=2).values),
        ("Pack", lambda: tilefill.pack([X.T, X.T[:1]], axis=(0, 1), dtype="f4").values),
        ("Pack", lambda: tilefill.unpad(X, X % 3).values),
        ("Pack", lambda: Ragged(X, [0, 1, 3])[[1, 0]].values),
    ],
)
def test_no_job_passes_it_over(seen, name, call):
    result = call()
    assert seen == [name]
    with tilefill.use_backend("cpu"):
        assert_same(result, expected := call())
    assert result.strides == expected.strides


def paste(call):
    """With nothing but what the manual says of a batch."""
    items = call.inputs["items"].items
    call.out[...] = call.inputs["constant_value"]
    slots = [call.out] * len(items) if call.name == "Pack" else call.out
    assert (items.starts() <= 0).all() and all(axis.start == 0 for axis in call.plan.axes)
    for slot, item, starts in zip(slots, items, items.starts(), strict=True):
        place = slot[tuple(map(slice, -starts, item.shape - starts))]
        assert place.shape == item.shape
        place[...] = item


def test_items_come_already_cut():
    def check(draw):
        shapes = draw(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), min_size=1))
        items = [
            np.arange(1, 1 + rows * n, dtype="i2").reshape(rows, n)[::-1] for rows, n in shapes
        ]
        sides, shifts = st.sampled_from(["left", "right", "center"]), st.integers(-7, 7)
        placings = st.fixed_dictionaries({"side": sides, "truncate": sides})
        placings |= st.fixed_dictionaries(
            {"at": st.tuples(*[st.tuples(shifts, shifts)] * len(items))}
        )
        options = draw(placings) | draw(st.sampled_from([{}, {"dtype": "u1"}, {"std": 2}]))
        options |= {"shape": draw(st.tuples(*[st.integers(1, 5)] * 2)), "axis": (0, 1)}
        with tilefill.use_backend("pasting"):
            results = tilefill.pad_batch(items, 9, return_mask=True, **options)
            packed = tilefill.pack([x.T[0] for x in items], dtype=options.get("dtype")).values
        expected = tilefill.pad_batch(items, 9, return_mask=True, **options)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(result, wanted)
        assert packed.tolist() == [number for x in items for number in x.T[0]]

    for name in ("PadBatch", "Pack"):
        kernels.register(name, "pasting", paste)
    for_all(200, check)


def test_a_back_end_may_lack_the_kernels_of_other_batches():
    kernels.register_backend("batches", priority=20)
    kernels.register("PadBatch", "batches", lambda call: pytest.fail("it was given a pack"))
    assert tilefill.pack([[1], [2, 3]]).values.tolist() == [1, 2, 3]
    with tilefill.use_backend("batches"), pytest.raises(ValueError, match="no kernel 'Pack'"):
        tilefill.unpad(X, X)
    assert tilefill.pad_batch([[1], [2, 3]], mode="edge").tolist() == [[1, 1], [2, 3]]
    with (
        tilefill.use_backend("batches"),
        pytest.raises(ValueError, match="no kernel 'ExtendBatch'"),
    ):
        tilefill.pad_batch(X, mode="edge")
    with pytest.raises(ValueError, match=r"call tilefill\.pack"):
        kernels.configure("Pack", {})
