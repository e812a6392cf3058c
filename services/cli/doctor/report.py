"""What the doctor found, and how it is printed."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from services.cli.ask.text import Columns, section, table

_NAMES_SHOWN = 10


class Check(msgspec.Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class PoolOutlook(msgspec.Struct, frozen=True):
    name: str
    starts_paused: bool
    claims: int
    drifted: dict[str, str]  # by claim: why
    expiring: dict[str, str]  # by claim: when
    being_removed: list[str]


class Report(msgspec.Struct):
    checks: list[Check] = []
    pools: list[PoolOutlook] = []
    unsupported: list[str] = []

    @property
    def failed(self) -> bool:
        return any(each.status == "failed" for each in self.checks)


def describe(report: Report) -> Iterator[str]:
    yield from table({"CHECK": "name", "STATUS": "status", "DETAIL": "detail"}, msgspec.to_builtins(report.checks))
    columns: Columns = {
        "NODEPOOL": "name",
        "STARTS PAUSED": "starts_paused",
        "CLAIMS": "claims",
        "DRIFTED": lambda pool: len(pool["drifted"]),
        "EXPIRING": lambda pool: len(pool["expiring"]),
        "BEING REMOVED": lambda pool: len(pool["being_removed"]),
    }
    yield from section("A takeover", table(columns, msgspec.to_builtins(report.pools), if_empty=""))
    drifted = [f"{claim}: {why}" for pool in report.pools for claim, why in pool.drifted.items()]
    expiring = sorted(f"{at}  {claim}" for pool in report.pools for claim, at in pool.expiring.items())
    yield from section("Drifted, so replaced while their pool is not paused", _first(drifted))
    yield from section("Expiring within a day, paused or not", _first(expiring))
    yield from section("Not supported", report.unsupported)


def _first(lines: list[str]) -> Iterator[str]:
    yield from lines[:_NAMES_SHOWN]
    if len(lines) > _NAMES_SHOWN:
        yield f"and {len(lines) - _NAMES_SHOWN} more, which -o json lists"
