"""Metrics that every process has: what it is, how it is set up, and how it fares with the bus and the log."""

from datetime import UTC, datetime
from importlib.metadata import version

from prometheus_client import Gauge, Histogram

from shared.events import types as ev
from shared.events.database import Database
from shared.events.fold import Fold
from shared.runtime.bus import Bus
from shared.runtime.exposition import flag
from shared.runtime.settings import Settings

VERSION = version("joiner")

_BUILD = Gauge("joiner_build_info", "Always 1", ["component", "version", "observe"])
_SETTING = Gauge("joiner_setting_given", "For each setting that this service reads, 1 if it is set", ["name"])
_GATE = Gauge("joiner_feature_gate_enabled", "1 for a feature gate that is on", ["name"])
_BUS_CONNECTED = Gauge("joiner_bus_connected", "1 while this process is connected to NATS")
_BUS_PENDING = Gauge("joiner_bus_pending_bytes", "Bytes that wait to be sent to NATS")
_LOG_REACHABLE = Gauge("joiner_log_reachable", "1 if the last call to Postgres was answered")
_LOG_POSITION = Gauge("joiner_log_position", "The last event that this leader has read")
_LOG_LAG = Histogram("joiner_log_lag_seconds", "From an event's time in Postgres until this leader read it")


def report_settings(service: str, settings: Settings) -> None:
    _BUILD.labels(service, VERSION, flag(settings.observe)).set(1)
    for name in type(settings).model_fields:
        _SETTING.labels(name.upper()).set(name in settings.model_fields_set)
    for name, enabled in settings.feature_gates.model_dump(by_alias=True).items():
        _GATE.labels(name).set(enabled)


def report_connections(database: Database, bus: Bus) -> None:
    _LOG_REACHABLE.set_function(lambda: database.reachable)
    _BUS_CONNECTED.set_function(lambda: bus.is_connected)
    _BUS_PENDING.set_function(lambda: bus.pending_data_size)


def report_fold(fold: Fold) -> None:
    """Call it once the fold is loaded, as old events are not late."""

    def on_recorded(recorded: ev.Recorded) -> None:
        _LOG_LAG.observe(max(0, (datetime.now(UTC) - recorded.at).total_seconds()))

    _LOG_POSITION.set_function(lambda: fold.cursor.position)
    fold.on_recorded(on_recorded)
