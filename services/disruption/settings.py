"""Settings of disruption."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from shared.capacity.settings import PlannerSettings
from shared.runtime.settings import Duration


class DisruptionSettings(PlannerSettings):
    replacement_timeout: Duration = timedelta(minutes=20)
    advice_interval: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=30)
    drift_soak_time: Duration = timedelta(seconds=30)
    drift_patience: Duration = timedelta(minutes=5)
    legacy_node_repair: bool = False
