"""Settings of the planner, which every service that plans must share."""

from typing import Literal

from shared.runtime.settings import SchedulerConfig, Settings


class PlannerSettings(Settings):
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    min_values_policy: Literal["Strict", "BestEffort"] = "Strict"
    scheduler_config: SchedulerConfig = ()
    surge: bool = True
