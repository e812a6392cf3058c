"""Settings of the provisioner."""

from datetime import timedelta

from shared.capacity.settings import PlannerSettings
from shared.runtime.settings import Duration


class ProvisionerSettings(PlannerSettings):
    batch_idle_duration: Duration = timedelta(seconds=1)
    batch_max_duration: Duration = timedelta(seconds=10)
