import sys
import threading

import numpy as np
import pytest
from support.processes import meddling

import tilefill
from tilefill import kernels
from tilefill._run import registry

pytestmark = pytest.mark.usefixtures("restored_registry")


def sevens(call):
    call.out[...] = 7


CALLS = [
    ("Fill", lambda: tilefill.full(2, 1)),
    ("Fill", lambda: tilefill.zeros(2)),
    ("Fill", lambda: tilefill.fill(np.ones(2), 1)),
    ("ZerosLike", lambda: tilefill.zeros_like([1])),
    ("OnesLike", lambda: tilefill.ones_like([1])),
    ("Tile", lambda: tilefill.tile(np.ones(2), 2)),
    ("BroadcastTo", lambda: tilefill.expand([1], 2)),
    ("Repeat", lambda: tilefill.repeat([[1, 2], [3, 4]], 2)),
    ("Repeat", lambda: tilefill.repeat([1, 2], [2, 1])),
    ("Pad", lambda: tilefill.pad([1], 1, value=3)),
    ("MirrorPad", lambda: tilefill.pad([1, 2], 1, "reflect")),
    # Arrays take the native route.
    ("Fill", lambda: tilefill.full_like(np.ones(2), 1)),
    ("ZerosLike", lambda: tilefill.zeros_like(np.ones(2))),
    ("OnesLike", lambda: tilefill.ones_like(np.ones(2))),
    ("BroadcastTo", lambda: tilefill.expand(np.ones(1), 2)),
    ("Repeat", lambda: tilefill.repeat(np.ones(2), np.array([2, 1]))),
    ("Pad", lambda: tilefill.pad(np.ones(2), 1)),
    ("MirrorPad", lambda: tilefill.pad(np.ones(2), 1, "symmetric")),
    ("PadBatch", lambda: tilefill.pad_batch([[1], [2, 3]])),
]


@pytest.mark.parametrize(("name", "call"), CALLS)
def test_a_replacement_takes_effect_despite_the_plan_cache(name, call):
    expected, builtin = call().tolist(), kernels.get(name, "cpu").func
    kernels.register(name, "cpu", sevens)
    assert (call() == 7).all()
    seen = []
    kernels.register(name, "cpu", lambda request: seen.append(request.name) or builtin(request))
    assert call().tolist() == call().tolist() == expected
    assert seen == [name, name]
    kernels.unregister(name, "cpu")
    assert call().tolist() == expected  # from the next in priority
    with tilefill.use_backend("cpu"), pytest.raises(ValueError, match=f"no kernel '{name}'"):
        call()


def test_a_replacement_reaches_a_configured_kernel():
    kernel = kernels.configure("Tile", {"input": np.ones(1), "multiples": [2]})
    assert kernel.run().tolist() == kernel.run().tolist() == [1, 1]
    kernels.register("Tile", "cpu", sevens)
    assert kernel.run().tolist() == [7, 7]


def test_lookup_and_listing():
    assert kernels.get("Tile", "no_such") is None
    for name in ("B", "A", "B"):
        kernels.register(name, "my_backend", sevens)
    assert [kernel.name for kernel in kernels.for_backend("my_backend")] == ["B", "A"]
    with pytest.raises(ValueError, match="no kernel 'C'"):
        kernels.unregister("C", "my_backend")


def test_back_ends_start_lazily_by_priority_and_hooks_run_once():
    events = []
    kernels.register_backend("broken", lambda: 1 / 0, priority=99)
    kernels.register_backend(
        "mine", lambda: events.append("start") or "context", priority=50, kernels_from="numpy"
    )
    kernels.register(
        "Tile",
        "mine",
        sevens,
        lambda c: events.append(f"setup {c}"),
        lambda c: events.append(f"dispose {c}"),
    )
    assert events == []
    assert tilefill.tile([1], 2).tolist() == tilefill.tile([1, 2], 1).tolist() == [7, 7]
    assert tilefill.pad([1], 1).tolist() == [0, 1, 0]
    kernels.unregister_backend("mine")
    assert events == ["start", "setup context", "dispose context"]
    assert tilefill.tile([1], 2).tolist() == [1, 1]
    with (
        pytest.raises(ValueError, match="'broken' is unavailable: division by zero"),
        tilefill.use_backend("broken"),
    ):
        pass


@pytest.mark.parametrize(
    "call",
    [
        lambda: tilefill.tile([1], 2),
        lambda: tilefill.pad_batch([[1, 1]])[0],
        lambda: kernels.run("Tile", {"input": [1], "multiples": [2]}),
    ],
)
def test_other_threads_see_all_of_a_change_or_none(call):
    def come_and_go():
        kernels.register_backend("passing", priority=50, kernels_from="cpu")
        kernels.unregister_backend("passing")

    whole = len(kernels.for_backend("cpu"))
    with meddling(come_and_go):
        for _ in range(3000):
            assert call().tolist() == [1, 1]
            assert len(kernels.for_backend("passing")) in (0, whole)


def test_a_back_end_is_gone_before_its_hooks_run_even_if_one_fails():
    seen = []

    def dispose(context):
        seen.append((kernels.for_backend("mine"), tilefill.tile([1], 2).tolist()))
        raise OSError("cannot dispose")

    kernels.register_backend("mine", priority=50)
    for name in ("Fill", "Tile"):
        kernels.register(name, "mine", sevens, dispose=dispose)
    assert tilefill.full(1, 0) == tilefill.tile([1], 1) == 7
    with pytest.raises(OSError, match="cannot dispose"):
        kernels.unregister_backend("mine")
    assert seen == [([], [1, 1])] * 2


def test_a_slow_hook_does_not_hold_up_other_threads():
    def start():
        thread = threading.Thread(target=lambda: tilefill.tile([1], 3))
        thread.start()
        thread.join(30)
        return thread.is_alive()

    tilefill.tile([1], 2)
    kernels.register_backend("slow", start, priority=-1)
    kernels.register("Fill", "slow", lambda call: call.out.fill(call.context))
    with tilefill.use_backend("slow"):
        assert not tilefill.full(1, True)[0]


def test_use_backend_is_local_to_its_thread_and_block():
    kernels.register("Fill", "mine", sevens)
    elsewhere = []
    with tilefill.use_backend("mine"):
        thread = threading.Thread(target=lambda: elsewhere.append(tilefill.full(1, 1)[0]))
        thread.start()
        thread.join()
        assert tilefill.full(1, 1)[0] == 7
        assert kernels.run("Fill", {}, {"shape": [1], "value": 1}, "numpy")[0] == 1
        assert kernels.run("Fill", {}, {"shape": [1], "value": "text"})[0] == "text"
    is_inherited = getattr(sys.flags, "thread_inherit_context", False)
    assert elsewhere == [7 if is_inherited else 1] and tilefill.full(1, 1)[0] == 1


def test_no_silent_change_of_device():
    kernels.register_backend("gpu", device="cuda", kernels_from="cuda")
    with tilefill.use_backend("gpu"):
        assert tilefill.tile(["a"], 2).tolist() == ["a", "a"]
        with pytest.raises(ValueError, match="serves cuda arrays"):
            tilefill.tile([1], 2)


def test_a_new_operation():
    def iota(call):
        call.out[...] = np.arange(*call.window[0]) * call.attrs["by"]

    kernels.register(
        "Iota", "cpu", iota, infer=lambda inputs, attrs: kernels.TensorSpec(attrs["n"], "i4")
    )
    kernel = kernels.configure("Iota", {}, {"n": 5, "by": 2})
    out = np.zeros(5, "i4")
    for window in kernel.window.split(2):
        kernel.run(out, window)
    assert out.tolist() == kernel.run().tolist() == [0, 2, 4, 6, 8]

    kernels.register("Negate", "cpu", lambda call: np.negative(call.inputs["x"], out=call.out))
    assert kernels.run("Negate", {"x": np.array([1, 2])}).tolist() == [-1, -2]


def test_a_new_operation_on_strings():
    kernels.register(
        "Upper", "cpu", lambda call: np.copyto(call.out, np.strings.upper(call.inputs["x"]))
    )
    assert kernels.run("Upper", {"x": np.array(["a"], np.dtypes.StringDType())}).tolist() == ["A"]


def test_a_kernel_that_returns_instead_of_writing_is_refused():
    kernels.register("Tile", "cpu", lambda call: np.zeros(2))
    with pytest.raises(TypeError, match=r"call\.out"):
        tilefill.tile([1], 2)


def test_the_plan_cache_drops_only_what_was_used_longest_ago():
    registry._changed()
    for size in range(1, registry.CACHE_SIZE + 10):
        tilefill.full((2, size), 1, order="F")
        tilefill.full((3, 3), 1, order="F")
    kept = registry.cell_for.cache_info()
    assert kept.currsize == registry.CACHE_SIZE
    assert kept.misses == registry.CACHE_SIZE + 10  # the plan in constant use was never dropped
