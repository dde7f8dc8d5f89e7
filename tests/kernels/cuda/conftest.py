import pytest

from tests.kernels.cuda.emulation import emulating


@pytest.fixture(scope="session")
def emulate():
    """`with emulate(gpu):` runs the `cuda` back end on CPU tensors, as it would run on `gpu`."""
    return emulating
