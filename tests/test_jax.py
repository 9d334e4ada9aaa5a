import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.arrays import assert_same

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


def test_a_tracer_is_told_what_to_use():
    tilefill.tile(jnp.ones(2), 2)
    with pytest.raises(TypeError, match=r"jax\.numpy"):
        jax.jit(lambda x: tilefill.tile(x, 2))(jnp.ones(2))


def test_no_silent_narrowing():
    x = jnp.ones(1)
    assert tilefill.zeros(2, like=x).dtype == jnp.float32
    with pytest.raises(OverflowError):
        tilefill.full(2, 2**40, like=x)
    with pytest.raises(TypeError, match="x64"):
        tilefill.zeros(2, np.float64, like=x)
