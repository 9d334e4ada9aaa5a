"""What is particular to CUDA and SYCL. The shared properties are in test_properties.py."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import engines
from support.arrays import assert_same, random_values
from support.processes import run_python

import tilefill
from tilefill import kernels
from tilefill._backends.device import fitting
from tilefill._backends.device.variant import Variant
from tilefill._libraries.lookup import adapt
from tilefill._run import registry
from tilefill._run.adapter import Memory

X = np.arange(35, dtype=np.float32).reshape(5, 7)


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplication(bits):
    rng, top = random.Random(0), 2 ** (bits - 1) - 1
    for divisor in [
        1,
        2,
        3,
        7,
        641,
        top,
        *[rng.getrandbits(rng.randrange(1, bits)) or 1 for _ in range(500)],
    ]:
        magic, shift = fitting.division_constants(divisor, bits)
        for n in (0, divisor - 1, divisor, top, top // divisor * divisor - 1, rng.randrange(top)):
            assert magic < 2**bits and ((n * magic >> bits) + n) % 2**bits >> shift == n // divisor


def test_a_new_shape_builds_nothing(device, monkeypatch):
    variants = set()

    def noted(**fields):
        variants.add(variant := Variant(**fields))
        return variant

    registry._changed()
    monkeypatch.setattr(fitting, "Variant", noted)
    for rows, columns in [(3, 5), (40, 9), (7, 301)]:
        x = np.ones((rows, columns), np.float32)
        assert_same(
            device.get(tilefill.pad(device.put(x), rows, "reflect")), np.pad(x, rows, "reflect")
        )
    assert len(variants) == 1


@pytest.mark.parametrize("word", [1, 2])
def test_a_run_reads_only_within_its_source(word):
    for low, size in itertools.product(range(64, 72, word), range(word, 48, word)):
        first, count = fitting.safe_runs(100, low, low + size, word)
        for address in range(32, 160, word):
            is_within = low <= address & ~3 and (address & ~3) + 20 <= low + size
            assert (0 <= (address - 100) // word - first < count) == is_within


def at_an_offset(device, values, offset):
    """A view of `values` between guard elements, and all the memory that it lies in."""
    memory = device.put(np.pad(values.ravel(), (offset, 19), constant_values=77))
    return memory[offset : offset + values.size].reshape(values.shape), memory


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("channels", [1, 3])
def test_rows_of_every_length_and_alignment(device, dtype, channels):
    rng, colour = np.random.default_rng(0), np.arange(200, 200 + channels).astype(dtype)
    for width in [*range(6, 40), 111, 333]:
        x = random_values(width, (2, 5, width, channels), np.dtype(dtype))
        sides = ((0, 0), (1, 2), tuple(rng.integers(1, width // 2, 2).tolist()), (0, 0))
        canvas = np.full(np.pad(x, sides).shape, colour)
        coloured = np.where(np.pad(np.ones(x.shape, bool), sides), np.pad(x, sides), canvas)
        on_device, _ = at_an_offset(device, x, width % 16)
        mode = ["edge", "reflect", "symmetric", "wrap"][width % 4]
        for expected, function, arguments, options in [
            (coloured, tilefill.pad, [sides], {"value": colour}),
            (
                coloured,
                tilefill.pad_batch,
                [colour],
                {"shape": coloured.shape[1:], "at": [[1, sides[2][0], 0]] * 2},
            ),
            (np.pad(x, sides, mode), tilefill.pad, [sides, mode], {}),
            (np.tile(x, (35, 1, 3, 1)), tilefill.tile, [(35, 1, 3, 1)], {}),
            (x.repeat(3, 2), tilefill.repeat, [3, 2], {}),
        ]:
            offset = int(rng.integers(0, 8)) * 2 + 1
            out, memory = at_an_offset(device, np.zeros_like(expected), offset)
            function(on_device, *arguments, **options, out=out)
            assert_same(
                device.get(memory), np.pad(expected.ravel(), (offset, 19), constant_values=77)
            )


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8"])
def test_transposed_sources_are_written_in_bands(device, dtype, monkeypatch):
    schedules, in_bands = [], fitting._in_bands
    monkeypatch.setattr(fitting, "_in_bands", lambda *a: schedules.append(a) or in_bands(*a))
    registry._changed()
    shapes = [(2, 128, 64), (1, 131, 33), (3, 150, 67), (2, 333, 35)]
    for offset, shape in enumerate(shapes):
        x = random_values(offset, shape, np.dtype(dtype))
        turned, expected = device.put(x).swapaxes(1, 2), x.swapaxes(1, 2)
        out, memory = at_an_offset(device, np.zeros(expected.shape, dtype), 3 * offset)
        tilefill.copy(turned, out=out)
        guarded = np.pad(expected.ravel(), (3 * offset, 19), constant_values=77)
        assert_same(device.get(memory), guarded)
        assert_same(device.get(tilefill.pad(turned, 1, "wrap")), np.pad(expected, 1, "wrap"))
        gapped = device.put(np.zeros((*expected.shape, 2), dtype))
        tilefill.copy(turned, out=gapped[..., 1])
        assert_same(device.get(gapped), np.stack([np.zeros_like(expected), expected], -1))
    assert len(schedules) == 3 * len(shapes)


@pytest.mark.parametrize(
    ("dtype", "unfit"),
    [
        *[("i8", -129), ("i2", 128), ("u1", 128), ("u2", 2**15), ("u4", 128), ("u8", 2**64 - 1)],
        *[("f2", np.nan), ("f4", np.nan), ("f4", -np.inf), ("f8", 128.0)],
    ],
)
def test_a_cast_is_checked_without_fetching_the_source(device, dtype, unfit, monkeypatch):
    x = (np.arange(3000) % 128).astype(dtype).reshape(3, -1)
    adapter = type(adapt(device.put(x))[0])
    fetched, fetch = [], adapter.to_numpy
    monkeypatch.setattr(adapter, "to_numpy", lambda *a: fetched.append(fetch(*a)) or fetched[-1])
    assert_same(device.get(tilefill.copy(device.put(x), np.int8)), x.astype(np.int8))
    assert sum(values.size for values in fetched) <= 2
    x[1, 777] = unfit
    with pytest.raises(ValueError if np.isnan(unfit) else OverflowError, match="item 1"):
        tilefill.pad_batch(device.put(x), dtype=np.int8)


def test_from_a_new_thread(device):
    x = device.put(X)
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(lambda: device.get(tilefill.tile(x, 2))).result(), np.tile(X, 2))


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "u8"])
def test_counts_on_the_device_stay_there(device, dtype, monkeypatch):
    x, counts = device.put(X), np.array([3, 9, 0, 9, 1, 9, 0, 9, 200], dtype)
    for crossing in ("to_numpy", "upload"):
        monkeypatch.delattr(type(adapt(x)[0]), crossing)
    monkeypatch.delattr(Memory, "to_numpy")
    assert_same(
        device.get(tilefill.repeat(x, device.put(counts)[::2], 0)),
        X.repeat(counts[::2].astype(int), 0),
    )


def test_bad_counts_on_the_device_are_refused_as_on_the_host(device):
    for counts, kind, words in [
        (np.array([3, 0, -1, 0, 2]), ValueError, "negative, got -1 at index 2"),
        (np.array([2**62] * 4 + [5]), OverflowError, "add up to more"),
        (np.array([2**64 - 1, 1, 1, 1, 1], np.uint64), OverflowError, "int64"),
        (np.array([1, 2]), ValueError, "got 2 counts"),
        (np.ones(5, np.float32), TypeError, "whole numbers"),
    ]:
        with pytest.raises(kind, match=words):
            tilefill.repeat(device.put(X), device.put(counts), 0)


@pytest.mark.parametrize("most", [2, 9, 70])
def test_many_counts_from_the_host(device, most):
    counts = np.random.default_rng(most).integers(0, most, 20_000)
    counts[5000:9000] = 0
    x = random_values(0, (2, len(counts)), np.dtype("i2"))
    assert_same(device.get(tilefill.repeat(device.put(x), counts, 1)), x.repeat(counts, 1))


FAR = 2**31


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "start", "end"),
    [
        ("Repeat", {"repeats": [2, FAR, 1]}, {"axis": 0}, [1, 1, 2, 2], [2, 2, 2, 3]),
        ("Repeat", {"repeats": FAR // 3 + 9}, {"axis": 0}, [1, 1, 1, 1], [3, 3, 3, 3]),
        ("Tile", {"multiples": [FAR // 3 + 9]}, {}, [1, 2, 3, 1], [3, 1, 2, 3]),
        ("Pad", {"paddings": [[FAR, 2]]}, {}, [0, 0, 0, 0], [2, 3, 0, 0]),
        ("Pad", {"paddings": [[2, FAR]]}, {}, [0, 0, 1, 2], [0, 0, 0, 0]),
    ],
)
def test_small_windows_of_an_output_beyond_32_bits(device, name, inputs, attrs, start, end):
    x = device.put(np.array([1, 2, 3], np.uint8))
    kernel = kernels.configure(name, {"input": x, **inputs}, attrs)
    (size,) = kernel.output.shape
    out, _ = adapt(x)[0].allocate((size,))  # hardly any of its pages are touched
    for first, expected in [(0, start), (size - 4, end)]:
        kernel.run(out, kernels.Window([(first, first + 4, 1)]))
        assert device.get(out[first : first + 4]).tolist() == expected


def test_uploads_pass_registered_kernels_by(device, restored_registry):
    kernels.unregister("BroadcastTo", "cpu")
    adapter = adapt(device.put(X))[0]
    for host in (X, X.T, X[::-1, ::2], X[:0], np.array(-0.0, np.float32)):
        assert_same(device.get(adapter.upload(host).owner), host.copy(order="C"))


def test_lists_into_a_device_out(device):
    out = device.put(np.zeros((2, 2), np.int32))
    _, mask = tilefill.pad_batch([[1, 2], [3]], 9, out=out, return_mask=True)
    assert device.get(out).tolist() == [[1, 2], [3, 9]]
    assert device.get(mask).tolist() == [[True, True], [True, False]]


def test_nothing_crosses_devices_silently(device):
    x = device.put(X)
    for call in [
        lambda: tilefill.tile(x, 1, out=X.copy()),
        lambda: tilefill.tile(X, 1, out=x),
        lambda: tilefill.fill(X.copy(), x),
        lambda: tilefill.pad_batch([x, X]),
        lambda: tilefill.pad_batch([x], out=X[None].copy()),
        lambda: kernels.run("Tile", {"input": X, "multiples": [1, 1]}, backend=device.backend),
    ]:
        with pytest.raises(ValueError, match=r"on cpu|is on|on cuda|Sycl"):
            call()


def test_a_missing_extra_says_what_to_install():
    code = """
        import sys, tilefill
        sys.modules["cuda"] = sys.modules["dpctl"] = None
        for name, extra in [("cuda", "cuda13"), ("sycl", "sycl")]:
            try:
                tilefill.kernels.run("Fill", {}, {"shape": [1], "value": 1}, name)
            except ValueError as error:
                assert f"'{extra}' extra" in str(error), error
                print(tilefill.full(1, 7)[0])
    """
    assert run_python(code).split() == ["7", "7"]


@pytest.mark.sycl
def test_sycl_work_is_ordered_with_dpnps():
    dpnp = engines.require_device("sycl", "dpnp")
    for _ in range(10):
        x = dpnp.zeros(2**21, dtype="i4")
        x += 1
        result = tilefill.tile(x, 2)
        x += 1
        del x
        assert result.sycl_queue == dpnp.empty(0).sycl_queue and int(result.sum()) == 2**22


@pytest.mark.sycl
def test_a_level_zero_device_is_told_to_use_opencl():
    dpctl = engines.require_device("sycl", "dpctl")
    from tilefill._backends import sycl

    device = type("Device", (), {"backend": dpctl.backend_type.level_zero, "name": "a GPU"})
    with pytest.raises(ValueError, match="ONEAPI_DEVICE_SELECTOR=opencl"):
        sycl._kernel(None, None, device)


@pytest.mark.sycl
def test_the_newer_name_of_dpctls_builder_is_preferred(monkeypatch):
    dpnp = engines.require_device("sycl", "dpnp")
    from tilefill._backends import sycl

    program, new_name = sycl.dpctl.program, "create_kernel_bundle_from_source"
    build = getattr(program, new_name, None) or program.create_program_from_source
    monkeypatch.setattr(program, new_name, build, raising=False)
    monkeypatch.delattr(program, "create_program_from_source", raising=False)
    sycl._kernel.cache_clear()
    assert_same(dpnp.asnumpy(tilefill.tile(dpnp.asarray(X), 2)), np.tile(X, 2))
