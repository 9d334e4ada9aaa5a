import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from support import calls
from support.arrays import assert_same
from support.engines import HOST
from support.numbers import near_ties
from support.processes import run_python
from support.properties import for_all
from support.traced import CALLS, RAGGED_CALLS, sample

import tilefill
from tilefill._libraries.lookup import adapt


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.uint8, jnp.bool_, jnp.int4])
def test_arrays_in_and_out(dtype):
    x = jnp.arange(6).reshape(2, 3).astype(dtype)
    for actual, expected in [
        (tilefill.tile(x, (2, 2)), jnp.tile(x, (2, 2))),
        (tilefill.repeat(x, jnp.array([2, 1]), 0), x[jnp.array([0, 0, 1])]),
        (tilefill.pad(x, 1, "reflect"), np.pad(np.asarray(x), 1, "reflect")),
        (tilefill.pad_batch([x[0], x[1]]), x),
        (tilefill.ones_like(x), jnp.ones_like(x)),
    ]:
        assert isinstance(actual, jax.Array)
        assert_same(np.asarray(actual), expected)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_no_copy_either_way(dtype):
    adapter, x = adapt(jnp.ones(1000, dtype))
    assert adapter.view(x).ctypes.data == x.unsafe_buffer_pointer()
    handle, view = adapter.allocate((1000,))
    assert adapter.finish(handle).unsafe_buffer_pointer() == view.ctypes.data


def test_never_written_in_place():
    x = jnp.ones(2)
    for call in (lambda: tilefill.fill(x, 0), lambda: tilefill.tile(x[:1] * 0, 2, out=x)):
        with pytest.raises(TypeError, match="immutable"):
            call()
    assert x.tolist() == [1, 1]


ALL_CALLS = CALLS | RAGGED_CALLS


@pytest.mark.parametrize("call", ALL_CALLS.values(), ids=ALL_CALLS)
@pytest.mark.costly
def test_under_jit_vmap_and_grad(call):
    x = sample(4)
    expected = np.ascontiguousarray(call(x))
    expected = expected.astype(jax.dtypes.canonicalize_dtype(expected.dtype))
    assert_same(np.asarray(jax.jit(call)(x)), expected)
    assert_same(np.asarray(jax.vmap(call)(np.stack([x / 2, x]))[1]), expected)

    # Each call is affine in x, or has no gradient.
    slope = jax.grad(lambda x: call(x).astype(jnp.float32).clip(-99, 99).sum())(x).sum()
    if expected.dtype == np.float32:
        rise = (call(x + 1).clip(-99, 99) - expected.clip(-99, 99)).sum()
        assert slope == pytest.approx(rise, rel=1e-4)


@pytest.mark.parametrize("kind", calls.CALLS)
def test_random_calls_under_jit(kind):
    def holds(draw):
        shape = draw(st.lists(st.integers(0, 5), max_size=3))
        dtype = draw(st.sampled_from(["?", "u1", "i4", "f2", "c8"]))
        x = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
        call = draw(kind(HOST, x))
        assert_same(np.asarray(jax.jit(lambda x: call(x))(x)), call.expected)

    for_all(20, holds)


def test_arithmetic_is_neither_fused_nor_turned_into_a_reciprocal():
    def call(x):
        return tilefill.copy(x, scale=1 / 255, mean=0.456, std=0.224)

    x = sample(5000)
    assert_same(np.asarray(jax.jit(call)(x)), (x * (1 / 255) - 0.456) / 0.224)


@pytest.mark.parametrize("x", [1.5, 2, np.float32(1.5)])
@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.tile(x, 2),
        lambda xp, x: xp.repeat(x, 2),
        lambda xp, x: xp.repeat(jnp.tile(x, 2), np.array([1, 2])),
        lambda xp, x: xp.pad(x[None], 1),
        lambda xp, x: xp.pad(x[None], 1, constant_values=(1, 2)),
        lambda xp, x: xp.pad(x[None], 1, "edge"),
        lambda xp, x: xp.full(2, x),
        lambda xp, x: xp.full(2, x, jnp.float32),
        lambda xp, x: xp.full(2, 1.0, **({"like": x} if xp is tilefill else {})),
        lambda xp, x: xp.zeros(2, **({"like": x} if xp is tilefill else {})),
        lambda xp, x: xp.full_like(x, 3),
        lambda xp, x: xp.ones_like(x, shape=2),
        lambda xp, x: xp.zeros_like(x, jnp.float32),
    ],
)
def test_weak_types_are_those_of_jax_numpy(call, x):
    ours, theirs = (jax.jit(functools.partial(call, xp))(x) for xp in (tilefill, jnp))
    assert jax.typeof(ours) == jax.typeof(theirs) and ours.tolist() == theirs.tolist()


def test_a_traced_value_makes_the_result_traced():
    def call(value):
        padded = tilefill.pad(jnp.ones(1), 1, constant_values=(value, 2 * value))
        return padded + tilefill.copy(np.ones(3, np.float32), scale=value)

    assert jax.jit(call)(2.0).tolist() == [4, 3, 6]
    assert jax.grad(lambda value: call(value).sum())(2.0) == 6


def test_a_traced_value_narrows_nothing():
    for call in (lambda v: tilefill.pad([2**40], 1, value=v), lambda v: tilefill.full(2, v, "i8")):
        with pytest.raises(TypeError, match="would narrow"):
            jax.jit(call)(1)
    assert jax.jit(lambda v: tilefill.full(2, (v, 2.5)))(1).tolist() == [1, 2.5]


def test_a_batch_may_be_placed_at_traced_starts():
    place = jax.jit(lambda x, at: tilefill.pad_batch(x, shape=2, at=at))
    assert place(jnp.array([[1, 2], [3, 4]]), jnp.array([-1, 1])).tolist() == [[2, 0], [0, 3]]


def test_what_a_tracer_cannot_do_gets_a_clear_error():
    for call in (
        lambda x: tilefill.repeat(x, x),
        lambda x: tilefill.repeat(x, [x[0], 1]),
        lambda x: tilefill.full((x[0], 2), 1),
        lambda x: tilefill.unpad(x[None], x[None]),
    ):
        with pytest.raises(TypeError, match="cannot depend on data"):
            jax.jit(call)(jnp.array([1, 2]))
    with pytest.raises(TypeError, match="immutable"):
        jax.jit(lambda x: tilefill.fill(x, 0))(jnp.ones(2))


def test_an_element_that_does_not_fit_is_refused_under_jit():
    code = """
        import jax, os, tilefill
        narrowed = jax.jit(lambda x: tilefill.copy(x, "uint8"))
        print(narrowed(255.5))
        try:
            narrowed(256.0).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print("cannot store" in str(error))
    """
    assert run_python(code).split() == ["255", "True"]


def test_sizes_may_be_symbols():
    def call(x):
        padded = tilefill.pad_batch([tilefill.pad(x, {0: 2}, "wrap"), x], 7, axis=0)
        return tilefill.repeat(padded, 2, 1) + tilefill.ones_like(x, shape=(2 * x.shape[0] + 8, 1))

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    exported = jax.export.export(jax.jit(call))(rows)
    assert_same(np.asarray(exported.call(sample(5))), call(sample(5)))


def test_an_array_on_several_devices():
    code = """
        import jax, numpy as np, tilefill
        mesh = jax.sharding.Mesh(jax.devices(), "rows")
        x = jax.device_put(np.arange(4), jax.NamedSharding(mesh, jax.P("rows")))
        print(len(x.devices()), tilefill.pad(x, 1, "edge"), tilefill.repeat(x, x))
    """
    printed = run_python(code, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert printed == "2 [0 0 1 2 3 3] [1 2 2 3 3 3]"


def test_no_silent_narrowing():
    x = jnp.ones(1)
    assert tilefill.zeros(2, like=x).dtype == jnp.float32
    with pytest.raises(OverflowError):
        tilefill.full(2, 2**40, like=x)
    with pytest.raises(TypeError, match="x64"):
        tilefill.zeros(2, np.float64, like=x)


def test_a_filled_array_is_sharded_as_its_model_is():
    code = """
        import jax, numpy as np, tilefill
        for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("rows",), axis_types=(kind,))
            x = jax.device_put(np.ones((4, 3), "f4"), jax.NamedSharding(mesh, jax.P("rows")))
            weak = jax.device_put(jax.numpy.full((4, 3), 1.0), x.sharding)
            results = [
                tilefill.full_like(x, 7),
                tilefill.full_like(weak, 7),
                tilefill.full_like(x, [1, 2, 3], "i1"),
                tilefill.zeros_like(x),
                tilefill.ones_like(x, bool),
            ]
            assert [int(result.sum()) for result in results] == [84, 84, 24, 0, 12]
            print(all(result.sharding.is_equivalent_to(x.sharding, 2) for result in results))
        with jax.set_mesh(mesh):
            print(jax.jit(tilefill.ones_like)(x).sharding.is_equivalent_to(x.sharding, 2))
    """
    printed = run_python(code, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert printed.split() == ["True"] * 3


def test_a_device_of_another_host_is_never_chosen(monkeypatch):
    monkeypatch.setattr(jax, "devices", lambda *_: pytest.fail("the first may be another host's"))
    x = tilefill.zeros(2, like=jnp.ones(1), device="cpu")
    assert tilefill.tile(jnp.ones(1), 2).devices() == x.devices() == {jax.local_devices()[0]}


@pytest.mark.parametrize("source", ["f8", "i8", "i4"])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_a_narrow_float_is_rounded_once_under_jit(source, dtype):
    x = near_ties(source)
    x = x[(x == 0) | (abs(x.astype(float)) > 1e-30)]  # XLA takes float32's subnormals for zero
    with jax.enable_x64(source != "i4"), np.errstate(over="ignore"):
        result = jax.jit(lambda x: tilefill.copy(x, dtype))(x)
        assert_same(np.asarray(result), tilefill.copy(x, dtype))
