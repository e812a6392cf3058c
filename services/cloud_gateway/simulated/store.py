"""The simulated cloud's machines. They live in a file of their own: like real ones, they outlast us and Postgres."""

import sqlite3
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from shared.model.meta import Value
from shared.model.quantities import Resources
from shared.runtime.cloud import Instance

PROVIDER_PREFIX = "kwok://"
KWOK_MARK = {"kwok.x-k8s.io/node": "fake"}
_TOKEN_LIFE = timedelta(days=1)


class SimulatedMachine(Value, frozen=True):
    claim_uid: str
    instance: Instance
    launched_at: datetime
    joins_at: datetime | None  # None: never
    ready_at: datetime
    joined: bool = False
    reclaim_at: datetime | None = None
    stops_at: datetime | None = None  # set once it is terminating
    shortfall: Resources = {}  # what its Node lacks of the instance's size
    boots: tuple[str, ...] = ()  # the operations that rebooted it; the last is its boot ID

    @property
    def node_name(self) -> str:
        return self.instance.provider_id.removeprefix(PROVIDER_PREFIX)


class MachineStore:
    def __init__(self, path: Path, now: Callable[[], datetime]) -> None:
        self.on_change: Callable[[str], None] = lambda node_name: None
        self._now = now
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(
            """PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS machines (claim_uid TEXT PRIMARY KEY, machine TEXT NOT NULL);
            CREATE TABLE IF NOT EXISTS spent_tokens (claim_uid TEXT PRIMARY KEY, at REAL NOT NULL);
            CREATE INDEX IF NOT EXISTS spent_tokens_by_age ON spent_tokens (at);"""
        )
        rows = self._database.execute("SELECT machine FROM machines")
        self._by_claim = {
            each.claim_uid: each for each in (msgspec.json.decode(row, type=SimulatedMachine) for (row,) in rows)
        }
        self._by_node = {each.node_name: each for each in self._by_claim.values()}

    def all(self) -> Collection[SimulatedMachine]:
        return self._by_claim.values()

    def of_claim(self, claim_uid: str) -> SimulatedMachine | None:
        return self._by_claim.get(claim_uid)

    def named(self, node_name: str) -> SimulatedMachine | None:
        return self._by_node.get(node_name)

    def with_id(self, provider_id: str) -> SimulatedMachine | None:
        return self.named(provider_id.removeprefix(PROVIDER_PREFIX))

    def add(self, machine: SimulatedMachine) -> None:
        """The key makes a second machine for one claim impossible, even for two gateways on one file."""
        self._database.execute("INSERT INTO machines VALUES (?, ?)", (machine.claim_uid, _text(machine)))
        self._remember(machine)

    def update(self, machine: SimulatedMachine, **changes: object) -> SimulatedMachine:
        """Changes the machine as it is now, which may be newer than the one given."""
        changed = msgspec.structs.replace(self._by_claim[machine.claim_uid], **changes)
        self._database.execute(
            "UPDATE machines SET machine = ? WHERE claim_uid = ?", (_text(changed), changed.claim_uid)
        )
        self._remember(changed)
        return changed

    def remove(self, machine: SimulatedMachine) -> None:
        self.spend_token(machine.claim_uid)
        self._database.execute("DELETE FROM machines WHERE claim_uid = ?", (machine.claim_uid,))
        del self._by_claim[machine.claim_uid], self._by_node[machine.node_name]

    def spend_token(self, claim_uid: str) -> None:
        """From now on, a launch for this claim that comes late is refused."""
        now = self._now()
        self._database.execute("INSERT OR IGNORE INTO spent_tokens VALUES (?, ?)", (claim_uid, now.timestamp()))
        self._database.execute("DELETE FROM spent_tokens WHERE at < ?", ((now - _TOKEN_LIFE).timestamp(),))

    def token_is_spent(self, claim_uid: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM spent_tokens WHERE claim_uid = ?", (claim_uid,)).fetchone())

    def _remember(self, machine: SimulatedMachine) -> None:
        self._by_claim[machine.claim_uid] = self._by_node[machine.node_name] = machine
        self.on_change(machine.node_name)


def _text(machine: SimulatedMachine) -> str:
    return msgspec.json.encode(machine).decode()
