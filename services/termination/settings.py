"""Settings of termination."""

from datetime import timedelta

from shared.runtime.settings import Duration, Settings


class TerminationSettings(Settings):
    drain_room_wait: Duration = timedelta(minutes=3)
    drain_successor_wait: Duration = timedelta(minutes=2)
    surge: bool = True
