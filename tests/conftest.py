import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.plans import forget_plans
from tests.targets import TARGETS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left running them alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_compiled.py")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_plans():
    """Tests change what a choice of back end rests on, as no running program does."""
    forget_plans()


@pytest.fixture(params=TARGETS, ids=str)
def target(request):
    """Runs the test once on each back end, device and instruction set, with that one forced."""
    with request.param.active():
        yield request.param


@pytest.fixture
def threads():
    """`threads(n)` sets torch's thread count until the test ends."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
