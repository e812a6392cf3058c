"""Questions to servers on loopback. `http.client` knows nothing of proxies, which is what we want."""

import contextlib
import http.client
import socket
import ssl

from services.cli.stack.supervisor import LOOPBACK

TIMEOUT_S = 2.0


def answers_ok(port: int, path: str, *, tls: ssl.SSLContext | None = None, token: str | None = None) -> bool:
    connection = (
        http.client.HTTPSConnection(LOOPBACK, port, timeout=TIMEOUT_S, context=tls)
        if tls
        else http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_S)
    )
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


def accepts_connections(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, port), TIMEOUT_S):
        return True
    return False
