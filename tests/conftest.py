import pytest

pytest.register_assert_rewrite("support")

from support import engines  # noqa: E402

from tilefill._libraries import lookup  # noqa: E402
from tilefill._run import registry  # noqa: E402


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


@pytest.fixture
def restored_registry(monkeypatch):
    for name in ("_backends", "_kernels", "_set_up"):
        monkeypatch.setattr(registry, name, dict(getattr(registry, name)))
    monkeypatch.setattr(registry, "DEVICE_TYPES", list(registry.DEVICE_TYPES))
    yield
    for kind in lookup.registered:
        lookup.by_type.pop(kind, None)
    lookup.registered.clear()
    registry._changed()
