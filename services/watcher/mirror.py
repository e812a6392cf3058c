"""The watcher's copy of every fact, encoded, and how the stream differs from it. No body means no object."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator


class Mirror:
    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self._bodies: defaultdict[str, dict[str, bytes]] = defaultdict(dict)  # by plural, then UID
        self._outdated: dict[tuple[str, str], bytes] = {}  # what the stream holds, wherever that is not our body

    def __len__(self) -> int:
        return sum(map(len, self._bodies.values()))

    @property
    def differences(self) -> int:
        return len(self._outdated)

    def uids(self, plural: str) -> Collection[str]:
        return self._bodies[plural].keys()

    def get(self, plural: str, uid: str) -> bytes:
        return self._bodies[plural].get(uid, b"")

    def put(self, plural: str, uid: str, body: bytes) -> None:
        if (old := self.get(plural, uid)) != body:
            self._bodies[plural][uid] = body
            self._touch(plural, uid, old)

    def drop(self, plural: str, uid: str) -> None:
        if old := self._bodies[plural].pop(uid, None):
            self._touch(plural, uid, old)

    def start_over(self) -> None:
        """The stream is empty."""
        self._outdated = {(plural, uid): b"" for plural, bodies in self._bodies.items() for uid in bodies}

    def note_published(self, plural: str, uid: str, body: bytes) -> None:
        """The stream holds this."""
        if body == self.get(plural, uid):
            self._outdated.pop((plural, uid), None)
        else:
            self._outdated[plural, uid] = body

    def published_uids(self) -> defaultdict[str, set[str]]:
        """Of the objects that the stream holds, by plural."""
        found = defaultdict(set, {plural: set(bodies) for plural, bodies in self._bodies.items()})
        for (plural, uid), body in self._outdated.items():
            (found[plural].add if body else found[plural].discard)(uid)
        return found

    def take_unpublished(self) -> Iterator[tuple[str, str, bytes]]:
        """Plural, UID and newest body of each fact that differs so far. Each counts as published once it is yielded."""
        self.changed.clear()
        self._outdated = dict(self._outdated)  # a dict keeps the room of what it has lost, and walks it
        for key in list(self._outdated):
            if self._outdated.pop(key, None) is not None:
                yield *key, self.get(*key)

    def _touch(self, plural: str, uid: str, old: bytes) -> None:
        self.note_published(plural, uid, self._outdated.get((plural, uid), old))
        self.changed.set()
