import os
import random

import pytest


@pytest.fixture(scope="module")
def seed():
    """It repeats the test's own choices, and not the timing of the server's threads."""
    chosen = int(os.environ.get("CRASH_SEED", random.getrandbits(32)))
    print(f"CRASH_SEED={chosen}")
    return chosen
