import pytest

from harness.protocols import PROTOCOLS, Caller


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def root(lake):
    return Caller(lake)


@pytest.fixture
def add_caller(lake, add_user):
    """Takes what `add_user` takes. The caller's `user` is what `user add` printed."""

    def add(*statements, **options):
        user = add_user(*statements, **options)
        caller = Caller(lake, user.access_key, user.secret_key)
        caller.user = user
        return caller

    return add
