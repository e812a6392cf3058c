"""The command line's client, against a small server that misbehaves on demand."""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from services.cli.client import Client
from services.cli.main import app


@pytest.fixture
def server(monkeypatch):
    """It gives its `replies` in turn, and notes what it was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.asked.append((self.path, self.headers["Authorization"]))
            status, body, headers = httpd.replies.pop(0)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.asked, httpd.replies, httpd.url = [], [], f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("JOINER_SERVER", httpd.url)
        monkeypatch.setenv("JOINER_TOKEN", "secret")
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def dead_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def joiner(*words):
    return CliRunner().invoke(app, [str(each) for each in words])


def page(items, cursor=None):
    return 200, {"items": items, "next_cursor": cursor}, {}


def test_it_follows_pages_and_takes_no_proxy_to_loopback(server, dead_url, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", dead_url)
    server.replies += [page([1, 2], "a b"), page([3], "more")]
    assert Client(server.url, "secret").items("nodes", {"phase": None}, most=3) == [1, 2, 3]
    assert [path for path, _ in server.asked] == ["/api/v1/nodes?limit=3", "/api/v1/nodes?limit=1&cursor=a+b"]


def test_a_stack_gets_its_own_token_whatever_the_environment_says(server, dead_url, tmp_path, monkeypatch):
    monkeypatch.setenv("JOINER_SERVER", dead_url)
    (tmp_path / "stack.json").write_text(json.dumps({"api": {"url": server.url, "token": "its-own"}}))
    server.replies.append(page([]))
    assert joiner("get", "nodepools", "--state-dir", tmp_path).exit_code == 0
    assert [token for _, token in server.asked] == ["Bearer its-own"]


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        ((302, b"", {"Location": "/elsewhere"}), 3, "redirects to /elsewhere"),
        ((401, {"detail": "it is wrong"}, {}), 3, "The token was not accepted: it is wrong"),
        ((403, {"detail": "no\x1b[2J"}, {}), 3, r"Not allowed: no\x1b[2J"),
        ((404, {"detail": "no such pod"}, {}), 1, "Not found: no such pod"),
        ((422, {"detail": [{"loc": ["path", "name"], "msg": "too long"}]}, {}), 2, "Bad input: name: too long"),
        ((502, b"<html>", {}), 3, "answered 502: Bad Gateway"),
        ((200, b"<html>", {}), 3, "not JSON"),
    ],
)
def test_a_refusal_names_its_cause(server, reply, status, message):
    server.replies += [reply, page([])]
    result = joiner("why", "pod", "shop/a?b")
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert server.asked == [("/api/v1/why/pods/shop/a%3Fb", "Bearer secret")]


def test_it_says_what_is_missing_to_ask(dead_url, tmp_path, monkeypatch):
    for name in ("JOINER_SERVER", "JOINER_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for options, status, message in [
        ((), 2, "--state-dir"),
        (("--server", dead_url), 2, "JOINER_TOKEN"),
        (("--server", dead_url, "--state-dir", tmp_path), 2, "not both"),
        (("--server", "joiner:8000", "--token", "t"), 2, "must be a URL"),
        (("--server", dead_url, "--token", "a\nb"), 2, "line break"),
        (("--server", dead_url, "--token", "t"), 3, f"No answer from {dead_url}"),
        (("--state-dir", tmp_path), 3, "no running stack"),
    ]:
        result = joiner("why", "node", "a", *options)
        assert (result.exit_code, message in result.stderr) == (status, True), result.stderr


def test_the_commands_that_ask_import_nothing_heavy():
    code = "import sys, services.cli.main, services.cli.ask.answers, services.cli.ask.lists; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "asyncio", "fastapi", "kubernetes", "numpy", "pydantic", "rich", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize("matches", [True, False])
def test_a_replay_that_differs_fails(server, matches):
    differences = [] if matches else [{"what": "node", "recorded": "1 small", "replayed": None}]
    server.replies.append((200, {"decision": "d", "matches": matches, "summary": "", "differences": differences}, {}))
    result = joiner("replay", "d")
    assert (result.exit_code, "1 small" in result.stdout) == (int(not matches), not matches)
