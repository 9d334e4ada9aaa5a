import numpy as np
import pytest
from support.arrays import assert_same

import tilefill
from tilefill import Quantization, QuantizedArray

Q = Quantization(0.5, -20)


@pytest.mark.parametrize(
    ("real", "scale", "zero_point", "dtype", "stored"),
    [
        (1.5, 0.5, -20, "i1", -17),
        (5, 0.25, 1, "i1", 21),
        (2.5, 1, 0, "i2", 3),
        (-2.5, 1, 0, "i2", -3),
        (0.49999997, 1, 0, "i2", 0),
        (0.35, 0.1, 0, "u2", 4),  # 3.5 in float32, and just below in float64
        (1000, 1, 10, "u1", 255),
        (-1000, 1, 10, "u1", 0),
        (float("inf"), 1, 0, "i4", 2**31 - 1),
        (-1e300, 1, 0, "i4", -(2**31)),
    ],
)
def test_rounding_and_saturation(real, scale, zero_point, dtype, stored):
    result = tilefill.full(3, real, dtype, quantization=Quantization(scale, zero_point))
    assert_same(result.data, np.full(3, stored, dtype))


def test_every_function_keeps_the_quantization(engine):
    x = QuantizedArray(engine.put(np.array([-17, 0], np.int8)), Q)
    out = tilefill.zeros_like(x)
    for result, stored in [
        (tilefill.zeros(2, like=x), [-20, -20]),
        (tilefill.ones_like(x), [-18, -18]),
        (tilefill.full_like(x, [1, 2]), [-18, -16]),
        (tilefill.fill(tilefill.zeros_like(x), 1.5), [-17, -17]),
        (tilefill.tile(x, 2), [-17, 0, -17, 0]),
        (tilefill.repeat(x, [2, 1]), [-17, -17, 0]),
        (tilefill.expand(x, 2, out=out), [-17, 0]),
        (tilefill.pad(x, 1), [-20, -17, 0, -20]),
        (tilefill.pad(x, 1, constant_values=(1, 2)), [-18, -17, 0, -16]),
        (tilefill.pad_batch([x], shape=3), [[-17, 0, -20]]),
    ]:
        assert result.quantization == Q
        assert_same(engine.get(result.data), np.array(stored, np.int8))
    assert_same(engine.get(tilefill.pad_batch([x], return_mask=True)[1]), np.ones((1, 2), bool))


def test_dequantize():
    x = QuantizedArray(np.array([-17, 127], np.int8), Q)
    assert_same(x.dequantize(), np.array([1.5, 73.5], np.float32))


def test_a_quantized_value_keeps_its_stored_bits():
    value = QuantizedArray(np.int32(2**30 + 1), Q)
    assert tilefill.full(1, value).data.tolist() == [2**30 + 1]
    assert tilefill.full(1, QuantizedArray(np.int8(-19), Q), like=np.ones(1)).tolist() == [0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quantization(0, 0), "positive"),
        (lambda: Quantization(float("nan"), 0), "positive"),
        (lambda: Quantization(1, 0.5), "whole"),
        (lambda: QuantizedArray(np.ones(1), Q), "float64"),
        (lambda: QuantizedArray(np.ones(1, "u1"), Q), "zero point -20"),
        (lambda: tilefill.zeros(1, quantization=Q), "dtype of int8"),
        (lambda: tilefill.full(1, float("nan"), "i1", quantization=Q), "NaN"),
        (
            lambda: tilefill.tile(QuantizedArray(np.ones(1, "i1"), Q), 1, out=np.ones(1, "i1")),
            "out holds",
        ),
        (
            lambda: tilefill.pad_batch(
                [QuantizedArray(np.ones(1, "i1"), q) for q in (Q, Quantization(1, 0))]
            ),
            "item 1",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
