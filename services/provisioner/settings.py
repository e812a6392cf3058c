"""Settings of the provisioner."""

from datetime import timedelta
from typing import Literal

from shared.runtime.settings import Duration, SchedulerConfig, Settings


class ProvisionerSettings(Settings):
    batch_idle_duration: Duration = timedelta(seconds=1)
    batch_max_duration: Duration = timedelta(seconds=10)
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    min_values_policy: Literal["Strict", "BestEffort"] = "Strict"
    scheduler_config: SchedulerConfig = ()
