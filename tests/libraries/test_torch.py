import io
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from support.calls import MODES
from support.processes import run_python
from support.pytorch import skip_before
from torch.utils.data import DataLoader

import tilefill
import tilefill.torch

DTYPES = [
    torch.bool,
    torch.uint8,
    torch.uint16,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.complex64,
]


def assert_same(actual, expected):
    assert (type(actual), actual.shape, actual.dtype) == (
        torch.Tensor,
        expected.shape,
        expected.dtype,
    )
    assert torch.equal(
        actual.contiguous().view(torch.uint8), expected.contiguous().view(torch.uint8)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [2, 100_000])
def test_every_dtype(dtype, rows):
    real = (torch.arange(rows * 3) % 7).float().reshape(3, rows).T
    x = real.to(dtype)
    for actual, expected in [
        (tilefill.tile(x, torch.Size([2, 2])), real.repeat(2, 2)),
        (
            tilefill.repeat(x, torch.tensor([1, 0, 2]), 1),
            real.repeat_interleave(torch.tensor([1, 0, 2]), 1),
        ),
        (tilefill.expand(x, (2, rows, 3)), real.expand(2, rows, 3)),
        (tilefill.pad(x, 1, value=3), torch.nn.functional.pad(real, (1, 1, 1, 1), value=3)),
        (
            tilefill.pad_batch([x[:1], x], 3),
            torch.nn.utils.rnn.pad_sequence([real[:1], real], True, 3),
        ),
        (tilefill.full(x.shape, (1, 2, 3), dtype), torch.tensor([1, 2, 3]).expand(rows, 3)),
        (tilefill.fill(x.clone(), x[1]), real[1].expand(rows, 3)),
        (tilefill.zeros_like(x), torch.zeros(rows, 3)),
        (tilefill.ones(x.shape, dtype, like=real), torch.ones(rows, 3)),
    ]:
        assert_same(actual, expected.to(dtype))


def test_values_follow_the_one_casting_rule():
    assert tilefill.pad_batch([torch.tensor([5]), []], 2**60 + 7).tolist() == [[5], [2**60 + 7]]
    assert tilefill.pad_batch([[1], [2, 3]], dtype=torch.int32).dtype == torch.int32
    assert [tilefill.full(1, v, torch.bfloat16).signbit().item() for v in (0.0, -0.0)] == [
        False,
        True,
    ]
    with pytest.raises(OverflowError):
        tilefill.full(1, -1, torch.uint8)
    with pytest.raises(OverflowError):
        tilefill.full(1, 1000, torch.float8_e4m3fn)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_float8_overflows_where_ml_dtypes_gives_nan(name):
    if name == "e8m0fnu":
        skip_before((2, 7), "it added this dtype")
    ours, theirs = getattr(torch, f"float8_{name}"), getattr(ml_dtypes, f"float8_{name}")
    highest = float(ml_dtypes.finfo(theirs).max)
    for value in [-1.0, np.inf, 250.0, *(highest * np.arange(60, 120) / 64).tolist()]:
        expected = np.array([value]).astype(theirs)
        if np.isnan(expected[0]):
            with pytest.raises(OverflowError, match="cannot store"):
                tilefill.full(1, value, ours)
        else:
            assert tilefill.full(1, value, ours).view(torch.uint8).item() == expected.view("u1")[0]


def test_an_empty_tensor_has_no_say_in_dtype_or_rank():
    for row in (torch.tensor([1, 2]), [1, 2]):
        assert_same(tilefill.pad_batch([row, torch.tensor([])]), torch.tensor([[1, 2], [0, 0]]))
    labels = torch.tensor([], dtype=torch.int64)
    assert tilefill.pad_batch([torch.tensor([]), labels]).dtype == torch.int64
    boxes = torch.ones(1, 4, dtype=torch.float64, requires_grad=True)
    none = torch.tensor([], requires_grad=True)
    batch = tilefill.pad_batch([none, boxes, np.array([])], -1)
    assert batch[:, 0].tolist() == [[-1] * 4, [1] * 4, [-1] * 4]
    assert tilefill.pad_batch([none, np.array([1])]).tolist() == [[0], [1]]
    gradients = torch.autograd.grad(batch.sum(), (none, boxes))
    assert [gradient.tolist() for gradient in gradients] == [[], [[1] * 4]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64, torch.bool])
def test_a_gradient_does_not_change_how_items_are_cast(dtype):
    # Through float32, as PyTorch goes to float16, the first would become a tie and round down.
    x = torch.tensor([1 + 2**-11 + 2**-40, -2.5], dtype=torch.float64, requires_grad=True)
    batch = tilefill.pad_batch([x, [3]], dtype=dtype)
    assert_same(batch.detach(), tilefill.pad_batch([x.detach(), [3]], dtype=dtype))
    assert batch.requires_grad == dtype.is_floating_point
    if batch.requires_grad:
        assert torch.autograd.grad(batch.sum(), x)[0].tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_quantized_tensors_keep_their_quantization():
    def quantized(values):
        return torch.quantize_per_tensor(torch.tensor(values), 0.1, 3, torch.quint8)

    x = quantized([9.0, 1.5, 2.0])[1:]
    assert torch.equal(tilefill.pad(x, 1), quantized([0, 1.5, 2.0, 0]))
    assert torch.equal(tilefill.zeros_like(x), quantized([0.0, 0.0]))
    assert torch.equal(tilefill.pad_batch([x, x[:1]]), quantized([[1.5, 2.0], [1.5, 0]]))
    assert tilefill.fill(x, 2).int_repr().tolist() == [23, 23]
    with pytest.raises(TypeError, match="per-channel"):
        tilefill.tile(
            torch.quantize_per_channel(
                torch.ones(1), torch.ones(1), torch.zeros(1).int(), 0, torch.qint8
            ),
            2,
        )


def test_lazy_conjugates_and_negatives():
    z = torch.tensor([1 + 2j])
    for view, expected in [(z.conj(), 1 - 2j), (z.conj().imag, -2)]:
        assert tilefill.tile(view, 2).tolist() == [expected] * 2
        assert tilefill.pad_batch([view, view]).tolist() == [[expected]] * 2
        assert tilefill.full_like(view, view).tolist() == [expected]
        with pytest.raises(ValueError, match="lazily"):
            tilefill.fill(view, 0)


def _without_storage():
    tensor = torch.ones(4)[1:]
    tensor.untyped_storage().resize_(0)
    return tensor


def _escaped_from(transform):
    kept = []
    transform(lambda x: kept.append(x) or x.sum())(torch.ones(2, 2))
    return kept[0]


WITHOUT_PLAIN_MEMORY = {
    "sparse": lambda: torch.ones(2).to_sparse(),
    "empty and sparse": lambda: torch.ones(0).to_sparse(),
    "compressed": lambda: torch.ones(2, 2).to_sparse_csr(),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(2)]),
    "lazy zeros": lambda: torch._efficientzerotensor(2),
    "a part of lazy zeros": lambda: torch._efficientzerotensor(4)[2:],
    "functional": lambda: torch._to_functional_tensor(torch.ones(4)[2:]),
    "from vmap": lambda: _escaped_from(torch.vmap),
    "from functionalize": lambda: _escaped_from(torch.func.functionalize),
    "freed": _without_storage,
}
if torch.backends.mkldnn.is_available():
    WITHOUT_PLAIN_MEMORY["oneDNN's"] = lambda: torch.ones(2).to_mkldnn()


@pytest.mark.filterwarnings("ignore:.*(beta|prototype)")
@pytest.mark.parametrize("make", WITHOUT_PLAIN_MEMORY.values(), ids=WITHOUT_PLAIN_MEMORY)
def test_tensors_without_plain_memory_are_refused(make):
    for call in (
        lambda x: tilefill.tile(x, 2),
        lambda x: tilefill.fill(x, 1),
        lambda x: tilefill.full(2, x),
        lambda x: tilefill.pad_batch([torch.ones(1), x]),
        lambda x: tilefill.pad_batch([x, x]),
    ):
        x = make()
        with pytest.raises((TypeError, ValueError)):
            call(x)


def test_a_meta_tensor_is_never_read_as_memory():
    x = torch.ones(4, device="meta")[2:]
    assert tilefill.tile(x, 2).is_meta and tilefill.fill(x, 1) is x
    with pytest.raises((TypeError, ValueError)):
        tilefill.pad_batch([torch.ones(1), x])


@pytest.mark.parametrize(
    "call",
    [
        lambda w: tilefill.tile(w, 2),
        lambda w: tilefill.repeat(w, [3, 1], 0),
        lambda w: tilefill.pad_batch([w, w], 5).reshape(-1),
    ],
)
@pytest.mark.parametrize("transform", [torch.vmap, torch.func.jacrev, torch.func.jacfwd])
def test_a_parameter_may_be_used_inside_a_transform_of_something_else(call, transform):
    weight, x = torch.nn.Parameter(torch.tensor([2.0, 3.0])), torch.arange(3.0)
    result = transform(lambda x: x[..., None] * call(weight))(x)
    factor = call(weight)
    expected = transform(lambda x: x[..., None] * factor)(x)
    assert torch.equal(result, expected)
    assert torch.equal(*[torch.autograd.grad(y.sum(), weight)[0] for y in (result, expected)])


def test_a_real_parameter_gives_a_fake_result_in_fake_mode():
    from torch._subclasses import FakeTensor, FakeTensorMode

    weight = torch.nn.Parameter(torch.ones(2, dtype=torch.float64))
    with FakeTensorMode(allow_non_fake_inputs=True):
        results = tilefill.tile(weight, (3, 1)), tilefill.pad_batch([weight] * 3)
    for result in results:
        assert (type(result), result.shape, result.dtype) == (FakeTensor, (3, 2), torch.float64)


def test_reversed_numpy_arrays_go_into_tensors():
    out = torch.zeros(2, 3, dtype=torch.int64).share_memory_()
    tilefill.pad_batch([np.arange(3)[::-1], [7]], out=out)
    assert out.tolist() == [[2, 1, 0], [7, 0, 0]]


def test_an_empty_batch_of_a_dtype_without_numbers():
    with pytest.raises(TypeError, match="bits8"):
        tilefill.pad_batch([], dtype=torch.bits8, shape=(3,))


def test_inputs_stay_resizable():
    x = torch.ones(2)
    tilefill.tile(x, 2).resize_(100)
    assert x.resize_(100).shape == (100,)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_large_results_use_the_cache_and_are_ordinary(dtype):
    tilefill.full(2**20, 1, dtype)
    hits = tilefill.cache_info().hits
    result = tilefill.full(2**20, 2, dtype)
    assert tilefill.cache_info().hits == hits + 1
    file = io.BytesIO()
    torch.save(result, file)
    file.seek(0)
    for copy in (torch.load(file), pickle.loads(pickle.dumps(result)), result.share_memory_()):
        assert_same(copy, torch.full((2**20,), 2, dtype=dtype))
    assert result.requires_grad_().is_leaf


def test_in_place_writes_obey_autograd():
    weight, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    for write in (
        lambda: tilefill.fill(saved, 3),
        lambda: tilefill.tile(torch.ones(1), 2, out=saved),
        lambda: tilefill.pad_batch([[1], [2]], out=saved[:, None]),
    ):
        loss = (weight * saved).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        tilefill.fill(weight, 0)
    tilefill.fill(weight * 2, 0).sum().backward()
    assert weight.grad.tolist() == [0, 0]
    tilefill.tile(weight, 3, out=torch.empty(6)).sum().backward()
    assert weight.grad.tolist() == [3, 3]
    with torch.no_grad():
        assert tilefill.fill(weight, 5).tolist() == [5, 5]
    with pytest.raises(ValueError, match="no gradient flows"):
        tilefill.full(2, weight)


def test_inference_and_expanded_targets():
    with torch.inference_mode():
        frozen = tilefill.fill(torch.ones(2), 2)
    with pytest.raises(ValueError, match="inference"):
        tilefill.fill(frozen, 3)
    expanded = tilefill.fill(torch.zeros(1).expand(3), 4)
    with pytest.raises(ValueError, match="overlaps itself"):
        tilefill.tile(torch.ones(3), 1, out=expanded)
    assert frozen.tolist() + expanded.tolist() == [2, 2, 4, 4, 4]


DIFFERENTIABLE = [
    lambda x: tilefill.tile(x, (2, 1, 3)),
    lambda x: tilefill.expand(x[:1], (2, 4, 3)),
    lambda x: tilefill.repeat(x, 2, (0, 1)),
    lambda x: tilefill.repeat(x.T, 2),
    lambda x: tilefill.tile(x, torch.Size([1, 2]), out=x.new_empty(6, len(x)).T),
    lambda x: tilefill.pad(x, 1, constant_values=((1, 2), (3, 4.5))),
    lambda x: tilefill.pad(x, ((1, 2), (0, 0)), value=(1.5, 2, 3)),
    *[lambda x, mode=mode: tilefill.pad(x, ((5, 1), (0, 7)), mode) for mode in MODES],
    lambda x: tilefill.repeat(x, [1, 0, 2], 1),
    lambda x: tilefill.pad(x, 0),
    lambda x: tilefill.pad_batch([x, x[:1]], dtype=torch.complex128),
    lambda x: tilefill.pad_batch([x, x[:1, :2], x.T], 5),
    lambda x: tilefill.pad_batch([x, x.T, [[1.0]]], side="left", shape=(2, 4), truncate=True),
]


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_gradients(function):
    x = torch.arange(6.0, dtype=torch.float64).reshape(2, 3).requires_grad_()
    assert torch.equal(function(x), function(x.detach()))
    assert torch.autograd.gradcheck(function, x) and torch.autograd.gradgradcheck(function, x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [3, 300_000])
def test_a_result_with_a_gradient_may_be_changed_in_place(dtype, length):
    """Autograd forbids that for a view, which a large result could easily be."""
    x = torch.ones(length, dtype=dtype, requires_grad=True)
    tilefill.tile(x, 2).mul_(3).sum().backward()
    tilefill.pad_batch([x, x[:1]]).mul_(2).sum().backward()
    assert x.grad[:3].tolist() == [10, 8, 8]


@pytest.mark.parametrize(
    "call",
    [tilefill.copy, lambda x: tilefill.pad(x, 1), lambda x: tilefill.pad_batch([x, x.detach()])],
)
def test_gradients_that_accumulate_share_no_memory(call):
    x, y = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    for _ in range(2):
        ((call(x) + call(y)) * 2).sum().backward()
    assert x.grad.tolist() == y.grad.tolist() == [4, 4]


def test_opcheck():
    x, value = torch.rand(3, requires_grad=True), torch.tensor(2.0)
    for operator, arguments in [
        (torch.ops.tilefill.gather, (x, value, None, "Pad", [3, 6, 3, -1, 1, 1], False, False)),
        (torch.ops.tilefill.cast, (x.detach().double(), torch.float16, "x")),
        (
            torch.ops.tilefill.pad_batch,
            ([x, torch.rand(1, requires_grad=True)], value, [2, 4], True),
        ),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def _collate(rows):
    return tilefill.pad_batch(
        rows, -1, dtype=torch.int64, multiple_of=2**16
    ), tilefill.get_num_threads()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(method):
    tilefill.full(2**22, 1)  # so that the pool has threads when the workers fork
    rows = [list(range(n)) for n in range(8)]
    loader = DataLoader(
        rows, 4, collate_fn=_collate, num_workers=2, multiprocessing_context=method, timeout=120
    )
    batches, threads = zip(*loader, strict=True)
    assert threads == (1, 1)
    assert [row[row >= 0].tolist() for row in torch.cat(batches)] == rows


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_an_out_that_only_holds_the_bits_of_the_elements_is_refused(dtype):
    x, out = torch.ones(2).to(dtype), np.zeros(4, f"u{dtype.itemsize}")
    tilefill.copy(x)  # tensors take the native route from their first use on
    with pytest.raises(TypeError, match="out holds"):
        tilefill.tile(x, 2, out=out)
    assert not out.any()


def test_negated_integers_are_read_as_their_values():
    x = torch.arange(3)._neg_view()
    assert tilefill.pad_batch([x, x[:1]]).tolist() == [[0, -1, -2], [0, 0, 0]]
    assert tilefill.pack([torch.arange(1), x]).values.tolist() == [0, 0, -1, -2]
    with torch.autograd.forward_ad.dual_level():
        assert tilefill.full(3, x, int).tolist() == [0, -1, -2]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_tensor_of_no_items(device):
    x = torch.ones(0, 4, device=device, requires_grad=device == "cpu")
    batch = tilefill.pad_batch(x)
    assert (batch.shape, batch.dtype, batch.device) == (x.shape, x.dtype, x.device)
    assert batch.requires_grad == x.requires_grad


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e5m2])
def test_a_value_that_overflows_is_reported_each_time(dtype):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert tilefill.full(1, 1e300, dtype).float().isinf()


def test_the_quantized_dtypes_are_not_needed():
    code = """
        import torch, tilefill
        del torch.qint8, torch.quint8, torch.qint32
        print(tilefill.tile(torch.ones(1), 2).tolist())
    """
    assert run_python(code) == "[1.0, 1.0]"
