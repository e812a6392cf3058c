"""Settings of nodeclaim-lifecycle."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from shared.runtime.settings import Duration, Settings

Interval = Annotated[Duration, Field(ge=timedelta(seconds=1))]


class LifecycleSettings(Settings):
    launch_timeout: Interval = timedelta(minutes=5)
    registration_timeout: Interval = timedelta(minutes=15)
    initialization_timeout: Interval = timedelta(minutes=30)
    garbage_collection_interval: Interval = timedelta(minutes=2)
    orphan_grace_period: Duration = timedelta(seconds=30)
    cost_sample_interval: Interval = timedelta(minutes=1)
    disable_cluster_state_observability: bool = False
