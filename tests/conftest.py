import pytest

pytest.register_assert_rewrite("support")

from support import effort, engines  # noqa: E402

from tilefill._libraries import lookup  # noqa: E402
from tilefill._run import registry  # noqa: E402


@pytest.hookimpl(trylast=True)  # after -m and -k have chosen
def pytest_collection_modifyitems(config, items):
    left_out = effort.left_out(items)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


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
