import math
import os
import zlib

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from support.effort import EFFORT


def for_all(examples, check):
    """Hypothesis makes every choice of `check(draw)`, and reports the smallest call that fails."""
    options = settings(
        max_examples=math.ceil(examples * EFFORT),
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )

    # The same calls in every run, but other ones for each engine.
    @seed(zlib.crc32(os.environ["PYTEST_CURRENT_TEST"].encode()))
    @options
    @given(st.data())
    def holds(data):
        check(data.draw)

    holds()


def one_in(n):
    """True that often. It shrinks to False."""
    return st.sampled_from([False] * (n - 1) + [True])
