import pytest

pytest.register_assert_rewrite("support")

from support import engines  # noqa: E402


@pytest.fixture(params=engines.HOST_ENGINES + engines.DEVICE_ENGINES)
def engine(request):
    with engines.start(request.param) as started:
        yield started


@pytest.fixture(params=engines.HOST_ENGINES)
def host(request):
    with engines.start(request.param) as started:
        yield started


@pytest.fixture(params=engines.DEVICE_ENGINES)
def device(request):
    with engines.start(request.param) as started:
        yield started
