"""Postgres in memory: it answers the statements of the real log, lease and fence."""

import asyncio
import contextlib
from collections import Counter, namedtuple
from itertools import islice

from shared.events import log
from shared.events.database import StoreUnavailableError
from shared.runtime import leadership
from tests.simulation import clock

Row = namedtuple("Row", "position stream version at writer closes format data")


class Postgres:
    def __init__(self):
        self.rows = []
        self.open_streams, self._vouchers = {}, {}
        self.listeners = []  # each is called with the rows of an append
        self._versions, self._epochs, self._last_gated = Counter(), Counter(), 0

    def execute(self, statement, given):
        match statement:
            case log._APPEND:
                return [(self._append(given),)]
            case log._FROM_POSITION:
                start = max(0, given["position"] - 1)
                return self.rows[start : start + given["limit"]]
            case log._OPEN_STREAMS:
                return [row for row in self.rows if row.stream in self.open_streams] + self.rows[-1:]
            case log._OF_STREAM:
                return [row for row in self.rows if row.stream == given["stream"]]
            case _ if statement is log._FIND[True]:  # only ever for the latest of a type
                tag = f'{{"type":"{given["type"]}"'
                return list(islice((row for row in reversed(self.rows) if row.data.startswith(tag)), given["limit"]))
            case log._VOUCH:
                self._vouchers[given["type"]] = [(given["until"],)]
                return []
            case log._VOUCHED_UNTIL:
                return self._vouchers.get(given["type"], [])
            case leadership._ACQUIRE:  # the process before it is dead, and its lease has run out
                self._epochs[given["service"]] += 1
                return [(self._epochs[given["service"]],)]
            case leadership._RENEW:
                return [(given["epoch"],)] if given["epoch"] == self._epochs[given["service"]] else []
            case leadership._EPOCH:
                return [(self._epochs[given["service"]],)]
        raise NotImplementedError(str(statement))

    def _append(self, given):
        if given["epoch"] != self._epochs[given["service"]]:
            return "deposed"
        if any(given["gates"]) and self._last_gated > given["position"]:
            return "behind"
        if [self.open_streams.get(stream, 0) for stream in given["streams"]] != given["expected"]:
            return "behind"
        before = len(self.rows)
        columns = (given[column] for column in ("streams", "gates", "closings", "bodies"))
        for stream, gated, closes, body in zip(*columns, strict=True):
            self._versions[stream] += 1
            position, version = len(self.rows) + 1, self._versions[stream]
            self.rows.append(
                Row(position, stream, version, clock.now(), given["service"], closes, given["format"], body)
            )
            self._last_gated = position if gated else self._last_gated
            self.open_streams[stream] = version
            if closes:
                del self.open_streams[stream]
        for listener in list(self.listeners):
            listener(self.rows[before:])
        return "appended"


class LinkedDatabase:
    def __init__(self, postgres, link, weather):
        self.postgres, self._link, self._weather = postgres, link, weather
        self.reachable = True  # as of the last call

    async def execute(self, statement, **given):
        silence = StoreUnavailableError("Postgres is unavailable")

        def serve():
            if self._weather.holds("log outage"):
                raise silence
            return self.postgres.execute(statement, given)

        try:
            rows = await self._link.call(serve, writes=statement is log._APPEND, silence=silence)
        except StoreUnavailableError:
            self.reachable = False
            self.wake()
            raise
        self.reachable = True
        return rows

    def wake(self, *_):
        """Set by the log that tails it."""


class TailedLog(log.EventLog):
    async def tail(self, catch_up):
        """As the real one, but it polls only while it cannot reach Postgres: no notification is lost here."""
        database, woken = self._database, asyncio.Event()
        database.wake = wake = lambda *_: woken.set()
        database.postgres.listeners.append(wake)
        try:
            while True:
                woken.clear()
                with contextlib.suppress(StoreUnavailableError):
                    await catch_up()
                await asyncio.sleep(0.05 if database.reachable else 1)
                await woken.wait()
        finally:
            database.postgres.listeners.remove(wake)
