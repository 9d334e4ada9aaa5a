"""What only a real GPU can show."""

import os

import numpy as np
import pytest
from support import engines
from support.arrays import assert_same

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
    assert torch.equal(tilefill.repeat(grey, 3, 2), grey.expand(shape))
    assert torch.equal(tilefill.tile(few, (size // 10**6, 3)), few.repeat(size // 10**6, 3))
    assert torch.equal(tilefill.pad_batch([x[1:], x[:5]], shape=shape)[0, :-1], x[1:])
    torch.cuda.empty_cache()


def test_the_stand_ins_take_cuda_tensors(torch):
    import tilefill.torch

    x = torch.rand(4, 3, 200, 201, device="cuda")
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
