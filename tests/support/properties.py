import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

# Raise this for a longer search.
_FACTOR = int(os.environ.get("TILEFILL_TEST_EFFORT", "1"))


def for_all(examples, check):
    """Hypothesis seeds `check(random)` and reports the seed that fails."""
    options = settings(
        max_examples=examples * _FACTOR,
        derandomize=True,
        phases=[Phase.generate],  # a seed has nothing to shrink
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )

    @options
    @given(st.randoms(use_true_random=True))
    def holds(random):
        check(random)

    holds()
