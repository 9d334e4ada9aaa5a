"""Each peer's best idiom for a workload, or None where it has none."""

import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

import tilefill
from benchmarks.timing import Contender
from benchmarks.workloads import Workload

Peer = Callable[[Workload], Contender | None]


def _with_numpy_api(xp: ModuleType, workload: Workload) -> Callable[[Any], Any]:
    """A function of the input, for NumPy, CuPy, dpnp or jax.numpy."""
    arguments = workload.arguments

    def repeat(x: Any) -> Any:
        for axis in reversed(arguments[1]):  # the slow inner pass goes first, on the smaller array
            x = xp.repeat(x, arguments[0], axis)
        return x

    def pad(x: Any) -> Any:
        options = {"constant_values": arguments[2]} if arguments[1] == "constant" else {}
        return xp.pad(x, arguments[0], arguments[1], **options)

    return {
        "full": lambda x: xp.full(arguments[0], x, x.dtype),
        "tile": lambda x: xp.tile(x, arguments[0]),
        "repeat": repeat,
        "pad": pad,
    }[workload.operation]


def numpy(workload: Workload, xp: ModuleType = np) -> Contender:
    function, x = _with_numpy_api(xp, workload), xp.asarray(workload.x)
    return lambda: function(x)


def jax(workload: Workload, platform: str = "cpu") -> Contender:
    import jax

    if jax.default_backend() != platform:
        raise ImportError(f"JAX is not installed for {platform}")
    # JAX returns before its work is done. On a GPU every library does, so the timer waits instead.
    finish = operator.methodcaller("block_until_ready") if platform == "cpu" else lambda x: x

    jax.config.update("jax_enable_x64", True)
    counts = workload.arguments[0]
    if isinstance(counts, np.ndarray):
        total, x, counts = int(counts.sum()), jax.device_put(workload.x), jax.device_put(counts)
        by_counts = jax.jit(
            lambda x, counts: jax.numpy.repeat(x, counts, total_repeat_length=total)
        )
        return lambda: finish(by_counts(x, counts))
    function, x = jax.jit(_with_numpy_api(jax.numpy, workload)), jax.device_put(workload.x)
    return lambda: finish(function(x))


def _split_shapes(
    x: Any, count: int, axes: Sequence[int]
) -> tuple[list[int], list[int], list[int]]:
    """Repeat as a broadcast: the source's shape, the broadcast one, and the result's."""
    pairs = [(n, count if i in axes else 1) for i, n in enumerate(x.shape)]
    source = [m for n, c in pairs for m in ((n, 1) if c > 1 else (n,))]
    return (
        source,
        [m for n, c in pairs for m in ((n, c) if c > 1 else (n,))],
        [n * c for n, c in pairs],
    )


def pytorch(workload: Workload, device: str = "cpu") -> Contender:
    import torch

    torch.set_num_threads(tilefill.get_num_threads())
    x, (first, *rest) = torch.from_numpy(workload.x).to(device), workload.arguments
    if workload.operation == "full":
        value = workload.x.tolist()
        return (
            (lambda: x.expand(first).contiguous())
            if x.ndim
            else lambda: torch.full(first, value, dtype=x.dtype, device=device)
        )
    if workload.operation == "tile":
        return lambda: x.repeat(first)
    if workload.operation == "repeat" and isinstance(first, np.ndarray):
        counts, total = torch.from_numpy(first).to(device), int(first.sum())
        return lambda: x.repeat_interleave(counts, output_size=total)
    if workload.operation == "repeat":
        source, broadcast, shape = _split_shapes(x, first, rest[0])
        return lambda: x.view(source).expand(broadcast).contiguous().view(shape)
    widths, pad = [w for pair in first[::-1] for w in pair], torch.nn.functional.pad
    if rest[0] == "constant":
        return lambda: pad(x, widths, value=rest[1])
    if x.ndim == 3:  # an image with its channels last
        return lambda: pad(x[None].permute(0, 3, 1, 2), widths[2:], rest[0]).permute(0, 2, 3, 1)[0]
    return lambda: pad(x, widths[:4], rest[0])


def opencv(workload: Workload) -> Contender | None:
    import cv2

    cv2.setNumThreads(tilefill.get_num_threads())
    x, (first, *rest) = workload.x, workload.arguments
    if workload.operation == "tile":
        return lambda: cv2.repeat(x, *first)
    if x.ndim != 3:
        return None
    if workload.operation == "pad":
        border = cv2.BORDER_CONSTANT if rest[0] == "constant" else cv2.BORDER_REFLECT_101
        return lambda: cv2.copyMakeBorder(
            x, *first[0], *first[1], border, value=(rest[1] or 0,) * 3
        )
    if x.shape[2] == 1:
        return lambda: cv2.cvtColor(x, cv2.COLOR_GRAY2RGB)
    return lambda: cv2.resize(x, None, fx=first, fy=first, interpolation=cv2.INTER_NEAREST)


def onnx_runtime(workload: Workload) -> Contender | None:
    import onnxruntime
    from onnx import helper, numpy_helper

    x, (first, *rest) = workload.x, workload.arguments
    shape, attributes = None, {}
    if workload.operation == "full":
        op_type, constants = "Expand", [first]
    elif workload.operation == "tile":
        op_type, constants = "Tile", [first]
    elif workload.operation == "pad":
        op_type, attributes = "Pad", {"mode": rest[0]}
        constants = [np.array(first).T.reshape(-1), np.array(rest[1] or 0, x.dtype)]
    elif isinstance(first, np.ndarray):
        return None
    else:
        source, broadcast, shape = _split_shapes(x, first, rest[0])
        op_type, constants, x = "Expand", [broadcast], x.reshape(source)
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    tensors = [numpy_helper.from_array(np.array(c), f"c{i}") for i, c in enumerate(constants)]
    node = helper.make_node(op_type, ["x", *[t.name for t in tensors]], ["y"], **attributes)
    ends = [
        [helper.make_tensor_value_info(name, kind, dims)]
        for name, dims in (("x", x.shape), ("y", None))
    ]
    graph = helper.make_graph([node], "workload", *ends, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tilefill.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0].reshape(shape)


def tensorflow(workload: Workload) -> Contender:
    import tensorflow as tf

    x, (first, *rest) = tf.constant(workload.x), workload.arguments
    if workload.operation == "full":
        return lambda: tf.broadcast_to(x, first) if x.ndim else tf.fill(first, x)
    if workload.operation == "tile":
        return lambda: tf.tile(x, first)
    if workload.operation == "pad":
        return lambda: tf.pad(x, first, rest[0], rest[1] or 0)
    if isinstance(first, np.ndarray):
        return lambda: tf.repeat(x, first)
    source, broadcast, shape = _split_shapes(x, first, rest[0])
    return lambda: tf.reshape(tf.broadcast_to(tf.reshape(x, source), broadcast), shape)


CPU_PEERS: dict[str, Peer] = {
    "NumPy": numpy,
    "PyTorch": pytorch,
    "JAX": jax,
    "OpenCV": opencv,
    "ONNX Runtime": onnx_runtime,
    "TensorFlow": tensorflow,
}


def available(
    peers: Mapping[str, Peer], workload: Workload
) -> tuple[dict[str, Contender], set[str]]:
    """The calls of the peers that have one, and the names of those that are not installed."""
    calls, missing = {}, set()
    for name, peer in peers.items():
        try:
            if call := peer(workload):
                calls[name] = call
        except ImportError:
            missing.add(name)
    return calls, missing
