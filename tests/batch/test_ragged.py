"""Ragged, pack and unpad, against NumPy's slices, concatenation and masks."""

import copy
import gc
import itertools
import pickle
import sys
import threading

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import arrays, assert_same, dtypes, shapes
from support.engines import HOST
from support.properties import for_all, one_in

from tilefill import Quantization, QuantizedArray, Ragged, kernels, pack, pad_batch, unpad

VALUES = np.arange(10, 20)
OFFSETS = [0, 3, 3, 4, 10]


def lists(ragged):
    return [row.tolist() for row in ragged]


def joined(rows, model):
    return np.concatenate([model[:0], *rows], dtype=model.dtype)


def check_packed(engine, ragged, rows, model):
    lengths = np.array([len(row) for row in rows], np.int64)
    assert len(ragged) == len(rows)
    assert_same(engine.get(ragged.values), joined(rows, model))
    assert_same(engine.get(ragged.lengths), lengths)
    assert_same(engine.get(ragged.offsets), np.cumsum([0, *lengths]))


def chosen_rows(draw, engine, dtype):
    """A Ragged of some rows of an array in any layout, those rows in NumPy, and that array."""
    values = draw(arrays(engine, draw(shapes(dtype, draw(st.integers(1, 3)))), dtype), label="x")
    positions = st.integers(0, len(values.expected))
    offsets = sorted(draw(st.lists(positions, min_size=1, max_size=12), label="offsets"))
    ragged = Ragged(values.array, np.array(offsets, draw(st.sampled_from(["i8", "u2", ">i4"]))))
    rows = [values.expected[start:end] for start, end in itertools.pairwise(offsets)]
    for _ in range(draw(st.integers(0, 2))):
        if rows and draw(st.booleans()):
            index = draw(st.lists(st.integers(-len(rows), len(rows) - 1)), label="rows")
            ragged, rows = ragged[index], [rows[i] for i in index]
        else:
            index = draw(st.slices(len(rows)), label="slice")
            ragged, rows = ragged[index], rows[index]
    return ragged, rows, values.expected


def test_chosen_rows_pack_and_pad_as_their_slices_do(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        ragged, rows, model = chosen_rows(draw, engine, dtype)
        check_packed(engine, ragged, rows, model)
        check_packed(engine, pack(ragged), rows, model)
        for row, expected in zip(ragged, rows, strict=True):
            assert_same(engine.get(row), expected)
        steps = [np.arange(len(row)) for row in rows]
        assert_same(engine.get(ragged.positions()), joined(steps, np.arange(0)))

        value, side = (
            draw(arrays(HOST, (1,), dtype)).array,
            draw(st.sampled_from(["left", "right"])),
        )
        size = max(map(len, rows), default=0)
        expected = np.empty((len(rows), size, *model.shape[1:]), dtype)
        expected[...], mask = value, np.zeros(expected.shape[:2], bool)
        for i, row in enumerate(rows):
            place = i, slice(size - len(row), size) if side == "left" else slice(len(row))
            expected[place], mask[place] = row, True
        batch, marks = pad_batch(ragged, value, side=side, return_mask=True)
        assert_same(engine.get(batch), expected)
        assert_same(engine.get(marks), mask)

    for_all(engine.examples, check)


def test_pack_is_concatenate_for_any_layouts_and_casts(engine):
    def check(draw):
        source = dtype = draw(dtypes(engine))
        if casts := draw(st.booleans()):
            names = st.sampled_from(["u1", "i2", "i4", "i8", "f4", *["c8"] * engine.on_host])
            source, dtype = np.dtype(draw(names).replace("c8", "f2")), np.dtype(draw(names))
        longest, *element = draw(shapes(source, draw(st.integers(1, 3)), 4000))
        items = []
        for seed in range(draw(st.sampled_from([1, 2, 9]))):
            shape = (draw(st.integers(0, longest)), *element)
            values = np.random.default_rng(seed).integers(0, 100, shape) if casts else None
            options = {"values": values, "may_broadcast": not casts}
            items.append(draw(arrays(engine, shape, source, **options), label="item"))
        rows = [item.expected.astype(dtype) for item in items]
        check_packed(engine, pack([item.array for item in items], dtype=dtype), rows, rows[0])

    for_all(engine.examples, check)


def test_unpad_is_indexing_by_the_mask(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        shape = draw(shapes(dtype, draw(st.integers(2, 4))))
        batch = draw(arrays(engine, shape, dtype, may_broadcast=True), label="batch")
        rng = np.random.default_rng(draw(st.integers(0, 99)))
        mask = rng.random(shape[:2]) < draw(st.sampled_from([0, 0.3, 0.9, 1]))
        mask = mask if draw(one_in(2)) else np.sort(mask, axis=1)
        given = draw(st.sampled_from([mask, mask * 256, mask * -0.5]))
        ragged = unpad(batch.array, engine.put(given) if draw(st.booleans()) else given)
        rows = [row[marks] for row, marks in zip(batch.expected, mask, strict=True)]
        check_packed(engine, ragged, rows, np.empty((0, *shape[2:]), dtype))

    for_all(engine.examples, check)


def test_nothing_is_copied_until_rows_are_scattered():
    offsets = np.array(OFFSETS)
    ragged = Ragged(VALUES, offsets)
    assert ragged.values is VALUES and np.shares_memory(ragged.offsets, offsets)
    for view in (ragged[3], ragged[[3, 0]][0], ragged[2:].values, ragged[[2, 3]].values):
        assert np.shares_memory(view, VALUES)
    scattered = ragged[[3, 0]]
    assert scattered.values is scattered.values
    for new in (scattered.values, pack(ragged).values):
        assert not np.shares_memory(new, VALUES)


def test_a_memory_mapped_token_file(tmp_path):
    VALUES.astype("u2").tofile(tmp_path / "tokens.bin")
    np.save(tmp_path / "offsets.npy", np.array(OFFSETS, "u8"))
    ragged = Ragged(
        np.memmap(tmp_path / "tokens.bin", "u2", "r"), np.load(tmp_path / "offsets.npy", "r")
    )[[2, 0]]
    gc.collect()
    assert_same(pad_batch(ragged, -1, dtype="i8"), [[13, -1, -1], [10, 11, 12]])


@pytest.mark.parametrize(
    "index",
    [[3, 0], range(3, -1, -3), np.array([-1, 0], "i1"), np.array([3, 0], "u8"), [np.int8(3), 0]],
    ids=repr,
)
def test_ways_to_choose_rows(index):
    assert lists(Ragged(VALUES, OFFSETS)[index]) == [VALUES[4:].tolist(), [10, 11, 12]]


def test_masks_and_lone_indices_choose_as_in_numpy():
    ragged = Ragged(VALUES, OFFSETS)
    assert (
        lists(ragged[ragged.lengths < 3]) == lists(ragged[[False, True, True, False]]) == [[], [13]]
    )
    assert ragged[np.int8(-2)].tolist() == ragged[np.array(2)].tolist() == [13]


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (4, IndexError, "no row 4, as there are 4 rows"),
        (-5, IndexError, "no row -5"),
        (2**70, IndexError, "no row"),
        ([0, 7, 9], IndexError, "no row 7"),
        (np.array([0, 2**64 - 1], "u8"), IndexError, f"no row {2**64 - 1}"),
        ([True], IndexError, "mask of 1 entries"),
        *[(wrong, TypeError, "cannot choose") for wrong in (1.0, [0.5], [[0]], (0, 1), None, True)],
    ],
)
def test_wrong_indices(index, error, message):
    with pytest.raises(error, match=f"^Ragged: .*{message}"):
        Ragged(VALUES, OFFSETS)[index]


@pytest.mark.parametrize(
    ("values", "offsets", "error", "message"),
    [
        (VALUES, [0, 5, 4, 6], ValueError, "row 1 .* falls"),
        (VALUES, np.array([0, 5, 4], "u4"), ValueError, "row 1 .* falls"),
        (VALUES, [-1, 2], ValueError, "row 0 .* negative"),
        (VALUES, [0, 2, 11], ValueError, "row 1 .* passes the end"),
        (VALUES, np.array([0, 2**63], "u8"), ValueError, "row 0 .* passes the end"),
        (VALUES, [11], ValueError, "passes the end"),
        (VALUES, [], ValueError, "one entry more"),
        (VALUES, [[0, 1]], ValueError, "one entry more"),
        (VALUES, [0.0, 1.0], TypeError, "whole numbers"),
        (np.array(3), [0], ValueError, "no axis"),
        (np.ma.array(VALUES), [0], TypeError, "lose its meaning"),
    ],
)
def test_wrong_values_and_offsets(values, offsets, error, message):
    with pytest.raises(error, match=f"^Ragged: .*{message}"):
        Ragged(values, offsets)


@pytest.mark.parametrize("wrong", [11, 2**62, -1, -(2**63)])
@pytest.mark.parametrize(
    "read",
    [pad_batch, pack, list, Ragged.positions, lambda r: r.values, lambda r: pad_batch(r[[0, 1]])],
)
def test_offsets_changed_after_the_check_are_checked_again(read, wrong):
    offsets = np.array([0, 3, 10])
    ragged = Ragged(VALUES, offsets)
    offsets[2] = wrong
    with pytest.raises(ValueError, match="row 1 now goes from 3"):
        read(ragged)


def test_offsets_that_change_during_a_call_show_only_the_values():
    memory, offsets = np.zeros(30_000, "u1"), np.arange(0, 10_001, 10)
    memory[10_000:20_000] = 1
    ragged, done = Ragged(memory[10_000:20_000], offsets), threading.Event()

    def meddle():
        while not done.is_set():
            offsets[[0, -1]] = -5000, 15_000
            offsets[[0, -1]] = 0, 10_000

    thread = threading.Thread(target=meddle)
    thread.start()
    try:
        for _ in range(100):
            try:
                assert pad_batch(ragged, 1).all()
            except ValueError as error:
                assert "not within the values" in str(error)
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pack([1, 2]), ValueError, "pack: scalar items"),
        (lambda: pack([np.ones((1, 2)), np.ones((1, 3))]), ValueError, r"pack: item 1 has shape"),
        (lambda: pack(Ragged([1, 300], [0, 1, 2]), dtype="u1"), OverflowError, "pack: item 1"),
        (lambda: pack([np.broadcast_to(True, 2**61)] * 5), OverflowError, "too long together"),
        (lambda: unpad(np.ones((2, 3)), np.ones((2, 4))), ValueError, r"unpad: .*\(2, 4\)"),
        (lambda: unpad(np.ones(2), np.ones(2)), ValueError, "items, length"),
        (lambda: unpad([[1]], [["a"]]), TypeError, "numbers or bools"),
        (lambda: pad_batch(Ragged([1], [0, 1]), out=np.ones((1, 1), "i1")), TypeError, "out holds"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_only_chosen_rows_must_fit_the_dtype():
    assert pad_batch(Ragged([1, 300], [0, 1, 2])[[0]], dtype="u1").tolist() == [[1]]


def test_no_rows_keep_the_dtype_and_the_shape_of_an_element():
    nothing = Ragged(np.ones((5, 4), "i2"), [0, 5])[[]]
    assert_same(pad_batch(nothing, axis=0, shape=3, side="left"), np.ones((0, 3, 4), "i2"))
    assert_same(pack(nothing).values, np.ones((0, 4), "i2"))
    assert pack([]).offsets.tolist() == [0]
    assert lists(pack([[[1, 2]], [], [[3, 4]]])) == [[[1, 2]], [], [[3, 4]]]


def test_out_may_overlap_the_values():
    values = np.arange(6)
    pad_batch(Ragged(values, [0, 1, 4])[::-1], -1, out=values.reshape(2, 3))
    assert values.tolist() == [1, 2, 3, 0, -1, -1]


def test_quantized_rows():
    ragged = Ragged(QuantizedArray(np.array([1, 2, 3], "i1"), Quantization(0.5, 7)), [0, 1, 3])
    assert pad_batch(ragged).data.tolist() == [[1, 7], [2, 3]]
    assert (ragged[1].data.tolist(), ragged[::-1].values.data.tolist()) == ([2, 3], [2, 3, 1])
    assert_same(ragged.positions(), [0, 0, 1])


def test_a_pickle_holds_only_the_chosen_rows():
    ragged = Ragged(np.arange(100_000), [0, 2, 99_999, 100_000])[[2, 0]]
    stored = pickle.dumps(ragged)
    assert len(stored) < 1000 and b"tilefill._" not in stored
    assert lists(pickle.loads(stored)) == lists(copy.deepcopy(ragged)) == [[99_999], [0, 1]]
    assert repr(ragged) == "<Ragged (2, *) of int64 in NumPy>"


def test_a_pickle_has_the_rows_as_they_are_now():
    values = np.arange(4)
    ragged = Ragged(values, [0, 2, 4])[::-1]
    assert ragged.values.tolist() == [2, 3, 0, 1]
    values += 10
    assert lists(pickle.loads(pickle.dumps(ragged))) == [[12, 13], [10, 11]]


def test_changing_packed_offsets_leaves_the_rows():
    ragged = pack([[1], [2, 3]])
    ragged.offsets[1] = 2
    assert lists(ragged) == [[1], [2, 3]]


def test_a_registered_kernel_pads_rows_but_is_spared_packing(restored_registry):
    built_in, seen = kernels.get("PadBatch", "cpu").func, []
    kernels.unregister("PadBatch", "cpu")
    kernels.register("PadBatch", "cpu", lambda call: seen.append(call.out.shape) or built_in(call))
    ragged = Ragged(VALUES, OFFSETS)[[2, 0]]
    assert pack(ragged, dtype="f4").values.tolist() == [13, 10, 11, 12]
    assert pad_batch(ragged).tolist() == [[13, 0, 0], [10, 11, 12]]
    assert seen == [(2, 3)]


@pytest.mark.parametrize(
    "call", [pad_batch, pack, Ragged.positions, lambda r: unpad(*pad_batch(r, return_mask=True))]
)
def test_no_python_runs_for_each_row(call):
    def steps(rows):
        ragged, events = Ragged(np.arange(2 * rows), np.arange(rows + 1) * 2)[::-1], []
        call(ragged)
        sys.setprofile(lambda *event: events.append(None))
        try:
            call(ragged)
        finally:
            sys.setprofile(None)
        return len(events)

    assert steps(2000) < steps(20) + 100
