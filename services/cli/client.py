"""A client of the REST API. It imports little, so that the commands that ask start fast."""

import ipaddress
import json
import os
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import typer

from services.cli.stack.errors import StackError
from services.cli.stack.state import published
from shared.manifests.wording import printable

NEGATIVE, BAD_INPUT, NO_ANSWER = 1, 2, 3  # exit statuses
TIMEOUT_S = 60.0
PAGE_SIZE = 1000


class ApiError(Exception):
    """The message is for the user. `http_status` is None if no reply came."""

    def __init__(self, message: str, exit_status: int = NO_ANSWER, http_status: int | None = None) -> None:
        super().__init__(message)
        self.exit_status, self.http_status = exit_status, http_status


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Ends the command with an ApiError's message and exit status."""
    try:
        yield
    except ApiError as error:
        typer.echo(printable(str(error)), err=True)
        raise typer.Exit(error.exit_status) from error


def path_of(*segments: str) -> str:
    return "/".join(quote(each, safe="", errors="surrogateescape") for each in segments)


class Client:
    """Paths are relative to /api/v1. Parameters that are None are left out."""

    def __init__(self, server: str, token: str) -> None:
        self.server = server.rstrip("/")
        if not token.isprintable():
            raise ApiError("The token has a line break or another control character in it.", BAD_INPUT)
        self._authorization = f"Bearer {token}".encode().decode("latin-1")  # so that it is sent as UTF-8
        # Built by hand to leave out the handler of redirects, which would take the token elsewhere.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler({} if _is_loopback(_host_of(server)) else None))
        self._opener.add_handler(urllib.request.HTTPHandler())
        if urlsplit(server).scheme == "https" or not _is_loopback(_host_of(server)):
            self._opener.add_handler(urllib.request.HTTPSHandler())

    @classmethod
    def find(cls, state_dir: Path | None, server: str | None, token: str | None) -> "Client":
        """From the command's options, else from the environment. A stack's token goes to that stack alone."""
        if state_dir and server:
            raise ApiError("Give either --state-dir or --server, not both.", BAD_INPUT)
        if state_dir:
            server, own_token = _read_summary(state_dir)
            return cls(server, token or own_token)
        server, token = server or os.environ.get("JOINER_SERVER"), token or os.environ.get("JOINER_TOKEN")
        if not server:
            raise ApiError("Name a local stack with --state-dir, or the API with --server or JOINER_SERVER.", BAD_INPUT)
        if not token:
            raise ApiError("The API needs a token. Set JOINER_TOKEN, or give --token.", BAD_INPUT)
        return cls(server, token.strip())

    def get(self, path: str, query: Mapping[str, object] = {}) -> Any:
        return self._json(self.text(path, query))

    def post(self, path: str, body: object = None) -> Any:
        with self._request("POST", path, {}, body) as reply:
            return self._json(reply.read().decode(errors="replace"))

    def text(self, path: str, query: Mapping[str, object] = {}) -> str:
        with self._request("GET", path, query) as reply:
            return reply.read().decode(errors="replace")

    def pages(self, path: str, query: Mapping[str, object] = {}, most: int | None = None) -> Iterator[Any]:
        """Every page, or those with the first `most` items."""
        cursor, left = None, most or sys.maxsize
        while left > 0:
            yield (page := self.get(path, {**query, "limit": min(PAGE_SIZE, left), "cursor": cursor}))
            cursor, left = page["next_cursor"], left - len(page["items"])
            if cursor is None:
                return

    def items(self, path: str, query: Mapping[str, object] = {}, most: int | None = None) -> list[Any]:
        return [item for page in self.pages(path, query, most) for item in page["items"]]

    def stream(self, path: str, query: Mapping[str, object] = {}) -> Iterator[Any]:
        """The data of each server-sent event, until the server ends the stream."""
        with self._request("GET", path, query) as reply:
            data: list[bytes] = []
            for line in reply:
                if line.startswith(b"data:"):
                    data.append(line.removeprefix(b"data:"))
                elif data and not line.strip():
                    yield self._json(b"".join(data).decode(errors="replace"))
                    data = []

    @contextmanager
    def _request(
        self, method: str, path: str, query: Mapping[str, object], body: object = None
    ) -> Iterator[HTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self.server}/api/v1/{path}?{urlencode(given, doseq=True, errors='surrogateescape')}".removesuffix("?")
        headers = {"Authorization": self._authorization, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._opener.open(urllib.request.Request(url, data, headers, method=method), None, TIMEOUT_S) as reply:
                if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise self._refusal(reply)
                yield reply
        except (OSError, HTTPException, UnicodeError) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise ApiError(f"No answer from {self.server}: {cause}") from error

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError as error:
            raise ApiError(f"The answer is not JSON. Is {self.server} Joiner's API?") from error

    def _refusal(self, reply: HTTPResponse) -> ApiError:
        status, detail = reply.status, _detail(reply)
        if status < HTTPStatus.BAD_REQUEST:
            target = reply.headers.get("Location")
            return ApiError(f"{self.server} redirects to {target}. If you trust that, name it.", NO_ANSWER, status)
        lead, exit_status = {
            401: ("The token was not accepted", NO_ANSWER),
            403: ("Not allowed", NO_ANSWER),
            404: ("Not found", NEGATIVE),
            **dict.fromkeys((400, 413, 422), ("Bad input", BAD_INPUT)),
        }.get(status, (f"{self.server} answered {status}", NO_ANSWER))
        return ApiError(f"{lead}: {detail}", exit_status, status)


def _detail(reply: HTTPResponse) -> str:
    try:
        detail = json.load(reply)["detail"]
        if isinstance(detail, list):  # a fault for each field
            return "; ".join(f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in detail)
        return str(detail)
    except (ValueError, LookupError, TypeError):
        return reply.reason


def _host_of(server: str) -> str:
    try:
        parts = urlsplit(server)
        extras = parts.username or parts.query or parts.fragment
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not extras:
            return parts.hostname
    except ValueError:
        pass
    raise ApiError("The server must be a URL such as https://joiner.example.com or http://127.0.0.1:8000.", BAD_INPUT)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_summary(state_dir: Path) -> list[str]:
    try:
        return published(state_dir, "api.url", "api.token")
    except StackError as error:
        raise ApiError(str(error)) from error
