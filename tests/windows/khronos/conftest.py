import gc

import pytest

pytest.register_assert_rewrite("windows.khronos.helpers", "khr.helpers")

from windows.khronos.helpers import Sharing  # noqa: E402


@pytest.fixture
def connect(device):
    """Makes contexts that end with the test, so that `device` can count the references left."""
    made = []

    def connect(*properties, to=device, **options):
        made.append(Sharing(to, *properties, **options))
        return made[-1]

    yield connect
    for each in made:
        each.close()
    # A caught exception keeps its frames, and their objects, in a cycle.
    gc.collect(1)


@pytest.fixture
def sharing(connect):
    return connect()
