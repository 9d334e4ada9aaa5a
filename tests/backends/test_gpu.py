"""What only a real GPU can show."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import engines
from support.arrays import assert_same
from support.processes import run_python

import tilefill

pytestmark = pytest.mark.cuda
X = np.arange(35, dtype=np.float32).reshape(5, 7)
unsanitized = pytest.mark.skipif(
    "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ,
    reason="under the sanitizer this is too slow, or lacks the caching allocator",
)


@pytest.fixture
def torch():
    with engines.start("cuda-torch"):
        yield pytest.importorskip("torch")


def padded_and_scaled(x):
    return tilefill.pad(x, 1, value=3, std=2)


@unsanitized
def test_a_call_follows_pytorchs_stream(torch):
    x, stream = torch.from_numpy(X).cuda(), torch.cuda.Stream()
    padded_and_scaled(x + 2)  # building the kernel would outlast the sleep
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)
        late = padded_and_scaled(x + 1)
        assert not stream.query(), "the call waited for the GPU"
    stream.synchronize()
    assert_same(late.cpu().numpy(), np.pad((X + 1) / 2, 1, constant_values=3))


@unsanitized
def test_a_call_follows_cupys_stream(torch):
    cupy = pytest.importorskip("cupy")
    x, stream = cupy.asarray(X), torch.cuda.Stream()
    tilefill.pad_batch([x + 2, x[:2]])
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy.cuda.Stream.from_external(stream):
        torch.cuda._sleep(10**9)
        late = tilefill.pad_batch([x + 1, x[:2]])
    stream.synchronize()
    assert_same(late.get(), np.stack([X + 1, np.pad(X[:2], ((0, 3), (0, 0)))]))


@unsanitized
def test_a_graph_replays_a_call_and_refuses_a_table(torch):
    x, graph = torch.from_numpy(X).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = padded_and_scaled(x)
        for counts in ([1, 2, 3, 4, 5], x[:, 0].long()):
            with pytest.raises(ValueError, match="capture"):
                tilefill.repeat(x, counts, 0)
    x += 1
    graph.replay()
    assert_same(replayed.cpu().numpy(), np.pad((X + 1) / 2, 1, constant_values=3))


def test_gradients(torch):
    x = torch.from_numpy(X[:3, :3]).cuda().double().requires_grad_()
    for call in [
        lambda t: tilefill.pad(t, 2, "reflect"),
        lambda t: tilefill.repeat(t, torch.tensor([2, 0, 3], device="cuda"), 1),
        lambda t: tilefill.pad_batch([t, t[:1]], std=2, side="left"),
    ]:
        assert torch.autograd.gradcheck(call, x, nondet_tol=1e-9, fast_mode=True)


@unsanitized
@pytest.mark.parametrize("size", [2**28, 2**31 - 2**26, 2**32 + 2**26])
def test_large_results(torch, size):
    if torch.cuda.mem_get_info()[0] < 5 * size:
        pytest.skip("this GPU has too little memory")
    pad, generator = torch.nn.functional.pad, torch.Generator("cuda").manual_seed(0)
    shape = (size // 1011, 333, 3)
    x = torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda", generator=generator)
    few, grey = x[:999, :, 0].contiguous(), x[..., :1]
    assert torch.equal(
        tilefill.pad(x, ((1, 0), (1, 3), (0, 0)), value=9), pad(x, (0, 0, 1, 3, 1, 0), value=9)
    )
    assert torch.equal(tilefill.copy(x.transpose(0, 1)), x.transpose(0, 1))
    assert torch.equal(tilefill.repeat(grey, 3, 2), grey.expand(shape))
    assert torch.equal(tilefill.tile(few, (size // 10**6, 3)), few.repeat(size // 10**6, 3))
    assert torch.equal(tilefill.pad_batch([x[1:], x[:5]], shape=shape)[0, :-1], x[1:])
    torch.cuda.empty_cache()


def test_the_stand_ins_take_cuda_tensors(torch):
    import tilefill.torch

    x = torch.rand(4, 6, 1000, 701, device="cuda")
    assert "back end: cuda" in tilefill.explain(tilefill.torch.pad, x, (1, 2))
    assert "back end: cuda" not in tilefill.explain(tilefill.torch.pad, x[0], (1, 2))
    for mode in ("constant", "reflect", "replicate", "circular"):
        expected = torch.nn.functional.pad(x, (1, 2, 3, 0), mode)
        assert torch.equal(tilefill.torch.pad(x, (1, 2, 3, 0), mode), expected)
    rows = [x[0, 0, :n] for n in range(1, 200)]
    assert torch.equal(tilefill.torch.pad_sequence(rows), torch.nn.utils.rnn.pad_sequence(rows))


@unsanitized
def test_compiled_code_and_jax_write_on_the_gpu(torch):
    def call(x):
        return tilefill.repeat(tilefill.pad(x, 2, "reflect"), 2, 0)

    expected = np.pad(X, 2, "reflect").repeat(2, 0)
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert_same(compiled(torch.from_numpy(X).cuda()).cpu().numpy(), expected)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(X)
    for result in (call(x), jax.jit(call)(x)):
        assert result.devices() == x.devices()
        assert_same(np.asarray(result), expected)


@unsanitized
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_shared_batches_can_be_pinned(torch, context):
    from tilefill.torch import shared

    rows = [np.full(40_000 + n, n, np.int32) for n in range(64)]
    collate = tilefill.Collate({0: -1}, like=torch.Tensor)
    options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": context}
    loader = torch.utils.data.DataLoader(
        [(row,) for row in rows], 4, collate_fn=shared(collate), **options
    )
    sent = [(batch.is_pinned(), batch.cuda(non_blocking=True)) for (batch,) in loader]
    assert len(sent) == 16
    for n, (is_pinned, batch) in enumerate(sent):
        own = [torch.from_numpy(row) for row in rows[4 * n : 4 * n + 4]]
        expected = torch.nn.utils.rnn.pad_sequence(own, True, -1)
        assert is_pinned and torch.equal(batch.cpu(), expected)


@unsanitized
def test_tables_and_host_items_outlast_a_busy_stream(torch):
    """Every call returns, and drops its tables, long before the GPU reads any."""
    like, stream = torch.empty(0, device="cuda"), torch.cuda.Stream()
    rows = [torch.arange(n * 300, device="cuda") for n in range(1, 9)]
    host = np.empty(5000, np.int64)

    def calls(n):
        host[:] = n
        return [
            tilefill.pad_batch(rows[n:], -1),
            tilefill.repeat(rows[0], np.arange(300) % (n + 2)),
            tilefill.pad_batch([host, host[:n]], -1, like=like),
            tilefill.full((3, 5000), host, like=like),
        ]

    expected = [[result.cpu() for result in calls(n)] for n in range(8)]
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)
        late = [calls(n) for n in range(8)]
    stream.synchronize()
    for results, wanted in zip(late, expected, strict=True):
        assert all(torch.equal(a.cpu(), b) for a, b in zip(results, wanted, strict=True))


def test_new_threads_write_on_their_own_streams(torch):
    def work(n):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((50, 70), n, device="cuda")
            padded = [tilefill.pad(x, width, value=-1) for width in range(1, 20)]
            return [int(each.sum()) for each in padded]

    with ThreadPoolExecutor(4) as pool:
        for n, sums in enumerate(pool.map(work, range(8))):
            assert sums == [3500 * (n + 1) - (50 + 2 * w) * (70 + 2 * w) for w in range(1, 20)]


def test_host_calls_leave_cuda_usable_in_a_forked_child(torch):
    run_python("""
        import os, torch, tilefill, tilefill.torch
        tilefill.pad_batch([torch.ones(3), torch.ones(5)]), tilefill.tile([1, 2], 3)
        if not (child := os.fork()):
            os._exit(int(tilefill.full(7, 1, torch.int32, device="cuda").sum()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    """)


def test_a_result_too_large_for_the_gpu_raises_what_its_library_does(torch):
    cupy = pytest.importorskip("cupy")
    for x, kind in [
        (torch.ones(2**10, device="cuda"), torch.cuda.OutOfMemoryError),
        (cupy.ones(2**10), cupy.cuda.memory.OutOfMemoryError),
    ]:
        with pytest.raises(kind):
            tilefill.tile(x, 2**30)
        assert int(tilefill.tile(x, 2).sum()) == 2**11


def test_dtypes_that_numpy_lacks(torch):
    x = torch.randn(37, 53, device="cuda")
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        padded = tilefill.pad(x.to(dtype), 1, value=1.5)
        expected = torch.nn.functional.pad(x, (1, 1, 1, 1), value=1.5).to(dtype)
        assert torch.equal(padded.view(torch.uint8), expected.view(torch.uint8))
    assert torch.equal(tilefill.copy(x.T, torch.bfloat16), x.T.bfloat16())
    assert torch.equal(tilefill.copy(x.bfloat16(), torch.float16), x.bfloat16().half())
    quantized = torch.quantize_per_tensor(x, 0.1, 3, torch.qint8)
    expected = torch.nn.functional.pad(quantized.int_repr(), (1, 1, 1, 1), value=3)
    assert torch.equal(tilefill.pad(quantized, 1).int_repr(), expected)
