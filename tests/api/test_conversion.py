"""Converting while writing, against the formula in NumPy, byte for byte."""

import itertools
import sys
import tracemalloc
import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from support import calls
from support.arrays import arrays, assert_same, image_shapes, random_values, shapes
from support.engines import HOST, tuned
from support.numbers import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    REALS,
    conversions,
    fitting,
    formula,
    held_by,
    quietened,
    ties_of,
)
from support.properties import for_all

import tilefill
from tilefill import Quantization, QuantizedArray, _tilefill_native, kernels

IMAGE = random_values(0, (37, 45, 3), np.dtype("u1"))
PLANES = IMAGE.transpose(2, 0, 1)
MEAN, STD = (
    np.reshape([0.485, 0.456, 0.406], (3, 1, 1)),
    np.reshape([0.229, 0.224, 0.225], (3, 1, 1)),
)


def check_conversion(draw, engine, shape):
    widths = [(0, 0)] * len(shape)
    for axis in draw(st.sets(st.sampled_from([i for i, n in enumerate(shape) if n] or [None]))) - {
        None
    }:
        widths[axis] = draw(st.tuples(*[st.sampled_from([0, 1, 2, 20 // len(shape)])] * 2))
    kept = [axis for axis, pair in enumerate(widths) if pair == (0, 0)]
    source, options = draw(conversions(engine, shape, kept), label="conversion")
    dtype = options["dtype"]
    values = fitting(draw(st.integers(0, 999)), shape, source, dtype)
    x = draw(arrays(engine, shape, source, values=values), label="x")
    mode, expected = draw(st.sampled_from(["constant", *calls.MODES])), formula(values, **options)
    if len(kept) == len(shape):
        function, arguments = tilefill.copy, ()
    elif mode == "constant":
        function, arguments, inside = tilefill.pad, (widths,), expected
        expected = np.empty(np.add(shape, np.sum(widths, 1)), dtype)
        value = draw(calls.colours(HOST, expected.shape, dtype), label="value")
        expected[...], options["value"] = value.expected, value.array
        expected[tuple(slice(w, w + n) for (w, _), n in zip(widths, shape, strict=True))] = inside
    else:
        function, arguments, expected = tilefill.pad, (widths, mode), np.pad(expected, widths, mode)
    order = draw(st.sampled_from("CCFK"))
    assert_same(engine.get(function(x.array, *arguments, order=order, **options)), expected)
    out = draw(arrays(engine, expected.shape, dtype), label="out")
    assert function(x.array, *arguments, out=out.array, **options) is out.array
    out.expected[...] = expected
    out.check()
    x.check()


def test_conversions_equal_the_formula(engine):
    any_shape = shapes(np.dtype("u1"), most_bytes=4000)
    for_all(2 * engine.examples, lambda draw: check_conversion(draw, engine, draw(any_shape)))


def test_conversions_of_images_equal_the_formula(host):
    layouts = st.tuples(image_shapes(110), st.permutations(range(3)))
    permuted = layouts.map(lambda pair: tuple(pair[0][axis] for axis in pair[1]))
    for_all(30, lambda draw: check_conversion(draw, host, draw(permuted)))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_pixels_to_planes_and_back(host, dtype):
    """With channels and columns either way round, a channel dropped, and every length of tail."""
    for channels, width in itertools.product([2, 3, 4], [5, 16, 17, 32, 47, 131]):
        pixels = fitting(1, (9, width, channels), np.dtype(dtype), np.dtype("f4"))
        planes = pixels.transpose(2, 0, 1).copy()
        for index in np.s_[..., ::-1], np.s_[:, ::-1], np.s_[:, ::-1, ::-1], np.s_[..., :-1], ...:
            views = [
                pixels[index],
                pixels[index].transpose(2, 0, 1),
                planes.transpose(1, 2, 0)[index],
            ]
            for view in views:
                assert_same(tilefill.copy(view), view)
                assert_same(tilefill.pad_batch([view, view[:1]])[0], view)
                mean = np.arange(view.shape[-1])
                assert_same(tilefill.copy(view, "f4", mean=mean), formula(view, "f4", mean=mean))


def edge_cases(dtype):
    """For floats: every 16-bit pattern, and the neighbours of the ties between those."""
    if dtype.itemsize == 2:
        return quietened(np.arange(2**16, dtype="u2").view(dtype))
    halves = np.arange(0x7C01, dtype="u2").view("f2").astype("f8")
    halves[-1] = 65536
    bfloats = np.arange(0x7F80, dtype="u2").view(BFLOAT16).astype("f8")
    ties = np.concatenate([(row[1:] + row[:-1]) / 2 for row in (halves, bfloats)]).astype(dtype)
    bits = ties.view(f"u{dtype.itemsize}")
    infinity = np.array([np.inf], dtype).view(bits.dtype)
    nans = infinity + (bits.dtype.type(1) << np.arange(np.finfo(dtype).nmant, dtype=bits.dtype))
    positive = np.concatenate([bits - 1, bits, bits + 1, infinity, nans]).view(dtype)
    return quietened(np.concatenate([positive, -positive, random_values(2, (9999,), dtype)]))


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_rounding_and_nan_between_floats(engine, source):
    if not held_by(engine, [source]):
        pytest.skip("this device's library does not take ml_dtypes' bfloat16")
    x = edge_cases(source)
    for result in held_by(engine, FLOATS):
        assert_same(engine.get(tilefill.copy(engine.put(x), result)), formula(x, result))
        factors = {"scale": 3.3, "mean": np.inf if result == source else 1e-3, "std": 7}
        computed = tilefill.copy(engine.put(x), result, **factors)
        assert_same(engine.get(computed), formula(x, result, **factors))


def test_integers_are_rounded_once(engine):
    for source, result in itertools.product(INTEGERS[4:], held_by(engine, FLOATS[1:3])):
        x = np.array(ties_of(source), source)
        assert_same(engine.get(tilefill.copy(engine.put(x), result)), formula(x, result))


def test_every_pair_of_real_types(host):
    for seed, (source, result) in enumerate(itertools.product(REALS, REALS)):
        x = fitting(seed, (301,), source, result)
        assert_same(tilefill.copy(x, result), formula(x, result))
        if result in FLOATS:
            factors = {"scale": 1 / 255, "mean": 0.45, "std": 0.225}
            assert_same(tilefill.copy(x, result, **factors), formula(x, result, **factors))


def test_no_step_is_fused_or_made_a_reciprocal(engine):
    x = np.arange(256, dtype="u1")
    scale, mean, std = np.float32([1 / 255, 0.485, 0.229])
    expected = (x * scale - mean) / std
    assert (expected != np.float32(x * np.float64(scale) - mean) / std).any()
    assert (expected != (x * scale - mean) * (1 / std)).any()
    assert_same(engine.get(tilefill.copy(engine.put(x), scale=scale, mean=mean, std=std)), expected)


def test_a_bool_is_one_whatever_its_byte():
    x = np.arange(64, dtype="u1").view(bool)
    for dtype in REALS[1:]:
        assert_same(tilefill.copy(x, dtype), (np.arange(64) > 0).astype(dtype))


@pytest.fixture(params=_tilefill_native.instruction_sets())
def instruction_set(request):
    with tuned(request.param):
        yield


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("result", INTEGERS, ids=str)
def test_the_limits_of_an_integer_fit_and_no_more(result):
    limits = np.iinfo(result)
    for source in INTEGERS:
        own = np.iinfo(source)
        for number in (limits.min - 1, limits.min, limits.max, limits.max + 1, own.min, own.max):
            if not own.min <= number <= own.max:
                continue
            x, out = np.zeros((5, 40), source), np.full((40, 5), 7, result)
            x[3, 21] = number
            if limits.min <= number <= limits.max:
                assert_same(tilefill.copy(x.T, result, out=out), x.T.astype(result))
                continue
            with pytest.raises(OverflowError, match=f"^copy: .*{number} is outside"):
                tilefill.copy(x[::-1].T, result, out=out)
            assert (out == 7).all()
    for source in ("f4", "f8"):
        lowest, above = np.array([limits.min, limits.max + 1], source)
        fits = np.array([lowest, np.nextafter(above, 0), -0.9], source)
        assert_same(tilefill.copy(fits, result), fits.astype(result))
        for bad in (above, 2 * lowest - 1, np.inf):
            with pytest.raises(OverflowError):
                tilefill.copy(np.array([1] * 20 + [bad] + [1] * 20, source), result)
        with pytest.raises(ValueError, match="NaN"):
            tilefill.copy(np.array([1, np.nan] + [1] * 40, source), result)


def test_an_element_that_does_not_fit_names_its_item(engine):
    items = [engine.put(np.array(row)) for row in ([1], [2, 3], [4, 300, 5])]
    out = engine.put(np.full((3, 2), 7, "u1"))
    with pytest.raises(OverflowError, match=r"^pad_batch: item 2: .*300"):
        tilefill.pad_batch(items, dtype="u1", shape=2, truncate=True, out=out)
    assert (engine.get(out) == 7).all()
    assert engine.get(tilefill.pad_batch(items, dtype="i2"))[2].tolist() == [4, 300, 5]


RARE_PAIRS = [
    (">i2", "f4", {"std": 32768}),
    ("u1", ">f4", {"mean": [1, 2, 3]}),
    ("u1", ml_dtypes.float8_e4m3fn, {"scale": 0.5}),
    (ml_dtypes.int4, "f2", {}),
    ("f4", "c8", {}),
    ("c16", "c8", {}),
    ("i4", "U3", {}),
    ("m8[s]", "m8[ms]", {}),
    ("i4", object, {}),
    (object, "f4", {"std": 3}),
    ("U2", np.dtypes.StringDType(), {}),
]


@pytest.mark.parametrize(("source", "result", "factors"), RARE_PAIRS)
def test_pairs_that_are_left_to_numpy(source, result, factors):
    x = (np.arange(60_000).reshape(-1, 3) % 7).astype(source)
    expected = formula(x, result, **factors)
    assert_same(tilefill.copy(x, result, **factors), expected)
    widths = ((2, 1), (0, 0))
    edged = tilefill.pad(x, widths, "edge", dtype=result, **factors)
    assert_same(edged, expected[np.pad(np.arange(len(x)), widths[0], "edge")])
    for lengths in ([0, 5, 2] * 900, [20_000, 1]):
        items, value = [x[:n] for n in lengths], expected[1, 1]
        batch = np.full((len(items), max(lengths), 3), value, result)
        for slot, n in zip(batch, lengths, strict=True):
            slot[len(slot) - n :] = expected[:n]
        assert_same(tilefill.pad_batch(items, value, dtype=result, side="left", **factors), batch)


def test_a_rare_pair_is_checked_before_it_is_written():
    items, out = (
        [np.ones(16, ">i4")] * 5000 + [np.array([300], ">i4")],
        np.zeros((5001, 16), "u1"),
    )
    with pytest.raises(OverflowError, match="item 5000"):
        tilefill.pad_batch(items, dtype="u1", out=out)
    assert not out.any()
    with pytest.raises(OverflowError, match="float8"):
        tilefill.copy(IMAGE, ml_dtypes.float8_e4m3fn, scale=10)


@pytest.mark.parametrize("source", ["i4", ">i4", "f8"])
def test_no_python_runs_for_each_item(source):
    def calls_for(count):
        items, events = [np.ones(3, source)] * count, itertools.count()
        tilefill.pad_batch(items, dtype="i2")
        sys.setprofile(lambda *_: next(events))
        tilefill.pad_batch(items, dtype="i2")
        sys.setprofile(None)
        return next(events)

    assert calls_for(2000) == calls_for(20)


@pytest.mark.parametrize(
    ("source", "result"), [("u1", "f4"), ("i8", "i4"), (">f8", "i4"), ("f8", "f2")]
)
def test_no_temporary_of_the_results_size(source, result):
    x = np.ones((64, 1 << 15), source)
    out = np.empty(x.shape, result)
    tracemalloc.start()
    tilefill.copy(x, result, out=out)
    tilefill.pad_batch(list(x), dtype=result, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < out.nbytes / 4 and out.all()


def test_the_dtype_of_arithmetic():
    assert tilefill.copy(IMAGE, std=255).dtype == "f4"
    assert tilefill.copy([1, 2], std=255).dtype == "f4"
    assert tilefill.pad_batch([[], []], std=255, shape=2).dtype == "f4"
    for dtype in FLOATS:
        assert tilefill.copy(IMAGE.astype(dtype), scale=2).dtype == dtype
        assert tilefill.pad_batch([IMAGE.astype(dtype), []], scale=2).dtype == dtype
        out = np.empty(IMAGE.shape, dtype)
        assert_same(tilefill.copy(IMAGE, std=255, out=out), formula(IMAGE, dtype, std=255))
        tilefill.pad_batch(list(IMAGE), std=7, out=out)
        assert_same(out, formula(IMAGE, dtype, std=7))


def test_items_of_any_kind_are_scaled():
    expected = np.array([[0.5, 150], [1.5, 9]], "f4")
    for items in (
        [[1, 300], [3]],
        [[1, 300], np.array([3], "u1")],
        [np.array([1.0, 300]), np.array([3], "u1")],
    ):
        assert_same(tilefill.pad_batch(items, 9, dtype="f4", std=2), expected)
        assert_same(tilefill.pad_batch(items, 9, std=2, out=np.empty_like(expected)), expected)


def test_factors_as_users_bring_them():
    expected = formula(PLANES, "f4", mean=MEAN)
    for mean in (
        MEAN.tolist(),
        MEAN[None],
        MEAN.astype(">f8"),
        np.broadcast_to(MEAN, PLANES.shape),
    ):
        assert_same(tilefill.pad(PLANES, {1: 1}, mean=mean)[:, 1:-1], expected)
    assert_same(tilefill.copy(IMAGE, std=np.int64(3)), formula(IMAGE, "f4", std=3))


def test_new_factors_plan_nothing_again():
    tilefill.copy(PLANES, mean=MEAN)
    planned = tilefill._run.registry.cell_for.cache_info().misses
    assert_same(tilefill.copy(PLANES, mean=STD), formula(PLANES, "f4", mean=STD))
    assert tilefill._run.registry.cell_for.cache_info().misses == planned


def test_in_place(engine):
    x = engine.put(np.arange(999, dtype="f4"))
    tilefill.copy(x, mean=1, out=x)
    assert_same(engine.get(x), np.arange(-1, 998, dtype="f4"))


def test_quantized_arrays_are_converted_by_their_real_values():
    x = QuantizedArray(np.array([-20, -17], "i1"), Quantization(0.5, -20))
    assert_same(tilefill.pad(x, 1, value=9, scale=2), np.array([9, 0, 3, 9], "f4"))
    assert_same(tilefill.pad_batch([x, x], dtype="f2"), np.array([[0, 1.5]] * 2, "f2"))
    assert_same(tilefill.copy(x, order="F").data, x.data)


@pytest.mark.parametrize("function", ["copy", "pad", "pad_to", "pad_batch"])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"std": 0}, ValueError, "std=0 has a zero"),
        ({"std": [[[1]], [[-0.0]], [[1]]]}, ValueError, "has a zero"),
        ({"std": 1e-60}, ValueError, "has a zero, as float32"),
        ({"scale": 2, "dtype": "i4"}, TypeError, "give floats, but dtype is int32"),
        ({"scale": 2, "dtype": "c8"}, TypeError, "give floats"),
        ({"mean": (1, 2, 3)}, ValueError, r"does not broadcast.*\(3, 1, 1\)"),
        ({"mean": np.ones((2, 3, 1, 1))}, ValueError, "does not broadcast"),
        ({"mean": "1"}, TypeError, "mean: .*not made of numbers"),
        ({"mean": [None]}, TypeError, "mean: .*not made of numbers"),
        ({"scale": 1j}, TypeError, "scale: .*complex"),
        ({"dtype": "f8"}, TypeError, "out holds float32 but the result is float64"),
        ({}, TypeError, "out holds float32 but the result is uint8"),
        ({"std": 2, "order": "A"}, ValueError, "order must be"),
    ],
)
def test_bad_arguments_write_nothing(function, options, error, message):
    arguments = {"pad": (PLANES, 0), "pad_batch": ([PLANES],)}.get(function, (PLANES,))
    out = np.zeros((1,) * (function == "pad_batch") + PLANES.shape, "f4")
    with pytest.raises(error, match=f"^{function}: .*{message}"):
        getattr(tilefill, function)(*arguments, out=out, **options)
    assert not out.any()


def test_a_factor_cannot_vary_where_the_array_is_padded_or_cut():
    x = np.ones((3, 5, 3), "u1")
    for call in (
        lambda **options: tilefill.pad(x, {2: 1}, **options),
        lambda **options: tilefill.pad(x, {2: (-1, 1)}, "edge", **options),
        lambda **options: tilefill.pad_batch([x, x[..., :2]], **options),
        lambda **options: tilefill.pad_batch([x], axis=2, shape=3, at=[1], **options),
    ):
        with pytest.raises(ValueError, match=r"varies along axis 2.*\(3, 1, 1\)"):
            call(mean=(1, 2, 3))


def test_what_cannot_be_converted():
    with pytest.raises(TypeError, match=r"cannot convert complex64 to float32 \(it is complex"):
        tilefill.copy(np.ones(2, "c8"), std=2)
    with pytest.raises(TypeError, match="cannot scale <U1"):
        tilefill.copy(np.array(["1"]), std=2)
    with pytest.raises(TypeError, match="out holds int32"):
        tilefill.copy(IMAGE, std=2, out=np.empty(IMAGE.shape, "i4"))
    with pytest.raises(TypeError, match="item 1: cannot scale <U2"):
        tilefill.pad_batch([np.ones(1), np.array(["22"])], std=2, dtype="f4")
    for source, unsized in itertools.product(["u1", "U3", "T", object], [str, bytes, "V"]):
        with pytest.raises(TypeError, match="no width"):
            tilefill.copy(np.ones(2, source), unsized)


def test_a_device_names_the_types_that_it_converts(device):
    with pytest.raises(TypeError, match="only between bool, int8"):
        tilefill.copy(device.put(np.ones(2, "f4")), "c8")


@pytest.mark.usefixtures("restored_registry")
def test_a_registered_kernel_gets_converted_elements(engine):
    seen = []

    def register(name):
        built_in = kernels.get(name, engine.backend).func

        def kernel(call):
            source = call.inputs["items" if name == "PadBatch" else "input"]
            seen.append((name, source.dtype))
            built_in(call)

        kernels.register(name, engine.backend, kernel)

    x, options = engine.put(PLANES.copy()), {"scale": 1 / 255, "mean": MEAN, "std": STD}
    jobs = {
        "BroadcastTo": lambda: tilefill.copy(x, **options),
        "Pad": lambda: tilefill.pad(x, {1: 2}, value=5, **options),
        "PadBatch": lambda: tilefill.pad_batch([x, x[:, :9]], 5, side="left", **options),
    }
    for name, job in jobs.items():
        expected = engine.get(job())
        register(name)
        assert_same(engine.get(job()), expected)
    assert seen == [(name, "f4") for name in jobs]


@pytest.mark.parametrize(
    ("x", "dtype", "outcome"),
    [
        ("abc", "U5", "abc"),
        (np.array("abc"), "U5", "abc"),
        (np.array(255.5), "u1", 255),
        (np.array(7, object), "i1", 7),
        (np.array(256), "u1", OverflowError),
        (np.float32("nan"), "i4", ValueError),
        (np.array("abc"), "U2", ValueError),
    ],
)
def test_checked_casts_with_no_axes(host, x, dtype, outcome):
    calls = lambda: tilefill.copy(x, dtype), lambda: tilefill.pad(x, 0, dtype=dtype)
    for call in calls:
        if isinstance(outcome, type):
            with pytest.raises(outcome, match="cannot store"):
                call()
        else:
            assert_same(call(), np.array(outcome, dtype))


def test_only_what_is_written_must_fit(engine):
    def check(draw):
        shape = draw(st.tuples(st.integers(1, 5), st.integers(1, 5)))
        x = np.ones(shape, "i4")
        x[draw(st.tuples(*[st.integers(0, n - 1) for n in shape]), label="misfit")] = 300
        widths = [(draw(st.integers(1 - n, 2)), 0) for n in shape]
        widths = [
            (b, draw(st.integers(1 - n - b, 2))) for (b, _), n in zip(widths, shape, strict=True)
        ]
        mode = draw(st.sampled_from(["constant", *calls.MODES]))
        at, slot = [[before for before, _ in widths], [0, 0]], draw(st.integers(1, 4))
        beside = draw(st.sampled_from([np.ones((1, 1), "i4"), np.ones((1, 1), "i2"), [[1]]]))
        given = draw(st.sampled_from([x, x.tolist()])) if engine.on_host else engine.put(x)
        beside = beside if engine.on_host else engine.put(np.ones((1, 1), "i4"))
        for call in (
            lambda x, _, **options: tilefill.pad(x, widths, mode, **options),
            lambda *items, **options: tilefill.pad_batch(
                items, shape=(slot, slot), at=at, **options
            ),
        ):
            expected = call(x, np.ones((1, 1), "i4"))
            if expected.max() < 300:
                assert_same(engine.get(call(given, beside, dtype="u1")), expected.astype("u1"))
            else:
                with pytest.raises(OverflowError, match="300"):
                    call(given, beside, dtype="u1")

    for_all(engine.examples, check)


def test_what_is_cut_away_is_not_read():
    endless = np.lib.stride_tricks.as_strided(np.arange(2), (2, 2**40), (8, 2**20))[:, : 2**39]
    assert tilefill.pad_to(endless, (2, 1), truncate=True, dtype="u1").tolist() == [[0], [1]]
    assert tilefill.pad_batch(endless, shape=1, truncate=True, dtype="u1").tolist() == [[0], [1]]
    with np.errstate(over="raise"):
        assert tilefill.pad_batch([[1.0, 1e300]], shape=1, truncate=True, dtype="f4") == 1
        assert tilefill.pad_to([1.0, 1e300], 1, truncate=True, dtype="f4") == 1


@pytest.mark.parametrize("length", [1, 7, 100, 20_000])
@pytest.mark.parametrize(
    ("source", "largest", "least_beyond", "options"),
    [
        ("f4", 65519.996, 65520, {"dtype": "f2"}),
        ("f8", 65519.999999, 65520, {"dtype": "f2"}),
        ("i4", 65519, 65520, {"dtype": "f2"}),
        ("u2", 65519, 65520, {"dtype": "f2"}),
        (BFLOAT16, 65280, 65536, {"dtype": "f2"}),
        ("f8", 3.4e38, 3.5e38, {"dtype": "f4"}),
        ("f4", 3.39e38, 3.4e38, {"dtype": BFLOAT16}),
        ("f8", 3.39e38, 3.4e38, {"dtype": BFLOAT16}),
        (">f8", 3.4e38, 3.5e38, {"dtype": "f4"}),
        ("f4", 57344, 61440, {"dtype": ml_dtypes.float8_e5m2}),
        ("u1", 3, 4, {"scale": 1e38}),
        ("u1", 65, 66, {"std": 1e-3, "dtype": "f2"}),
        ("f8", 1, 2, {"scale": 1e308}),
    ],
)
def test_an_overflow_is_reported_as_by_astype(host, source, largest, least_beyond, options, length):
    x = np.full(length, largest, source)
    x[1::3] = np.inf if x.dtype.kind in "fV" else 0  # which was infinite before
    with np.errstate(over="raise"):
        out = tilefill.copy(x, **options)
        before, x[-1] = out.copy(), least_beyond
        x[0] = x[0] if length == 1 else 0
        with pytest.raises(FloatingPointError, match="overflow"):
            tilefill.copy(x, out=out, **options)
        assert_same(out, before)
        assert_same(tilefill.copy(x[:0], **options), before[:0])
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(tilefill.pad_batch([x], **options)[0, -1])
    with warnings.catch_warnings(action="error"), np.errstate(over="ignore"):
        assert np.isinf(tilefill.copy(x, **options)[-1])


@pytest.mark.parametrize("width", [2, 3, 4])
def test_a_flat_factor_is_never_applied_along_a_named_axis(width):
    planes = np.ones((3, 5, width))
    for call in (
        lambda: tilefill.pad_batch([planes, planes[:, :2]], mean=(1, 2, 3), axis=(1, 2)),
        lambda: tilefill.pad_to(planes, (8, None), mean=(1, 2, 3), axis=(1, 2)),
    ):
        with pytest.raises(ValueError, match=r"give it the shape \(3, 1, 1\)"):
            call()


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_an_empty_source_is_padded_whatever_its_empty_factor(backend):
    with tilefill.use_backend(backend):
        assert tilefill.pad(np.zeros(0), 1, value=7, scale=[]).tolist() == [7, 7]
