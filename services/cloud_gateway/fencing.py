"""Refuses the requests of a leader that has been deposed."""

from shared.events.database import Database, StoreUnavailableError
from shared.runtime.cloud import CloudError, Request
from shared.runtime.leadership import current_epoch


class Fence:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._newest: dict[str, int] = {}  # by service

    async def check(self, request: Request, needs_postgres: bool) -> None:
        """Without Postgres, it can only go by the newest epoch that it has seen."""
        try:
            if not (needs_postgres or self._database.reachable):
                raise StoreUnavailableError("Postgres is unavailable")
            epoch = await current_epoch(self._database, request.service)
        except StoreUnavailableError as error:
            if needs_postgres:
                raise CloudError("unavailable", f"launches wait while {error}") from error
            epoch = max(request.epoch, self._newest.get(request.service, 0))
        if epoch != request.epoch:
            raise CloudError("fenced", f"epoch {request.epoch} of {request.service} has ended")
        self._newest[request.service] = request.epoch
