import pytest

from tests.support.aws_fleet import AwsWorld


@pytest.fixture
async def world(account):
    return await AwsWorld(account).restart()
