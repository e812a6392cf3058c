"""Follows the event log through breaks in the stream, with no event lost or doubled."""

import time
from collections.abc import Callable, Iterator
from http import HTTPStatus

import typer

from services.cli.ask.text import Json
from services.cli.client import ApiError, Client
from shared.manifests.wording import printable

RETRY_S = 1.0


def follow_events(client: Client, read_past: Callable[[], list[Json]]) -> Iterator[Json]:
    """`read_past` gives the events to start with, newest first."""
    after = max((each["position"] for each in client.items("events", most=1)), default=0)
    yield from (each for each in reversed(read_past()) if each["position"] <= after)
    told = ""
    while True:
        try:
            for message in client.stream("events/stream", {"after": after}):
                told = ""
                if "position" in message:
                    after = message["position"]
                    yield message
                else:
                    typer.echo(printable(f"Events are missing: {message['detail']}"), err=True)
        except ApiError as error:
            if not _may_pass(error.http_status):
                raise
            if str(error) != told:
                told = str(error)
                typer.echo(printable(f"{error}. Trying again."), err=True)
        time.sleep(RETRY_S)


def _may_pass(status: int | None) -> bool:
    return status in (None, HTTPStatus.TOO_MANY_REQUESTS) or (status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
