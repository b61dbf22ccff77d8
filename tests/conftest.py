import pytest

from tests.support import EAGER, EVERY, Target


@pytest.fixture(params=EVERY)
def target(request):
    """Each backend, and JAX under jit."""
    return Target.named(request.param)


@pytest.fixture(params=EAGER)
def eager(request):
    return Target.named(request.param)
