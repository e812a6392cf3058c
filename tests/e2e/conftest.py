"""`stack` is one whole stack that all the tests of a module share. Mark the module with an `xdist_group`."""

from contextlib import closing

import pytest

from tests.conftest import STACKS
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def module_stack():
    with closing(Stack(env={"LEASE_DURATION": "2s"})) as stack:
        stack.start()
        yield stack


@pytest.fixture
def stack(module_stack, request):
    request.node.stash[STACKS] = [module_stack]
    return module_stack
