"""Keeps a `State` up to date with the log."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from shared.events import types as ev
from shared.events.log import PAGE_SIZE, Cursor, EventLog
from shared.events.state import State


class Fold:
    def __init__(self, log: EventLog) -> None:
        self.log = log
        self.state = State()
        self.cursor = Cursor()
        self._listeners: list[Callable[[ev.Recorded], None]] = []
        self._reading = asyncio.Lock()

    def on_event(self, listener: Callable[[ev.Event], None]) -> None:
        self.on_recorded(lambda recorded: listener(recorded.event) if recorded.event else None)

    def on_recorded(self, listener: Callable[[ev.Recorded], None]) -> None:
        self._listeners.append(listener)

    async def load(self) -> None:
        self._apply(await self.log.read_open_streams())

    async def catch_up(self) -> None:
        """Returns once the state shows all that was committed before the call."""
        async with self._reading:
            while True:
                page = await self.log.read_after(self.cursor)
                self._apply(page)
                if len(page) < PAGE_SIZE:
                    return

    async def follow(self) -> NoReturn:
        await self.log.tail(self.catch_up)

    def _apply(self, page: list[ev.Recorded]) -> None:
        for recorded in page:
            self.state.evolve(recorded)
            self.cursor = Cursor(recorded.position, recorded.at)
            for listener in self._listeners:
                listener(recorded)
