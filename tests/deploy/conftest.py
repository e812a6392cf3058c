from contextlib import closing

import pytest

from tests.conftest import STACKS
from tests.support.release import Release


@pytest.fixture
def release(request):
    """With its cluster up, and the chart not yet installed."""
    with closing(Release()) as release:
        request.node.stash[STACKS] = [release]
        release.start_cluster()
        yield release
