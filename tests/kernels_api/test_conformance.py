"""The recorded cases of other runtimes, on every engine."""

import pytest
from support.conformance import CASES, OPS, arguments, check_outputs

from tilefill import kernels

# For each recorded cause, what our message must say.
CAUSES = {
    "negative": "negative",
    "dims is not 1-D": "1-D",
    "not an integer": "int32 or int64|whole numbers",
    "value is": "scalar",
    "multiples than axes": "one for each axis",
    "more axes than the target": "more axes",
    "neither 1 nor": "neither 1 nor",
    "padding rows": "one row for each",
    "wider than": "wider than",
    "axis out of range": "out of range",
    "repeats length": "counts for an axis",
    "int16 zero point": "zero point 0",
    "scale differs": "scale",
    "zero point differs": "zero point",
}


def test_the_file_is_whole():
    assert (len(CASES), sum("error" in case for case in CASES)) == (468, 71)


def test_refusals_name_their_cause(engine):
    for case in CASES:
        if "error" in case:
            pattern = next(pattern for cause, pattern in CAUSES.items() if cause in case["error"])
            for function in (kernels.configure, kernels.run):
                with pytest.raises((ValueError, TypeError), match=f"^{case['op']}: .*({pattern})"):
                    function(*arguments(case, engine))


@pytest.mark.parametrize("op", OPS)
def test_outputs(engine, op):
    check_outputs(engine, op)
