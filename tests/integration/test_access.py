"""Kubernetes tokens, against a real API server."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from services.api import access
from shared.events.fold import Fold
from shared.runtime.kube import Kube, KubeError
from tests.support.api import client_of, sources_of
from tests.support.kube import kubeconfig_with
from tests.support.spine import NOW, fresh_view


def client_with(kube, now=lambda: NOW):
    return client_of(sources_of(None, Fold(None), fresh_view(), lambda: NOW), access.kubernetes_guard(kube, now))


async def status(api, token, method="GET", path="nodepools"):
    return (await api.request(method, path, headers={"Authorization": b"Bearer " + token.encode()})).status_code


@pytest.fixture
async def reviewer(control_plane, kube, tmp_path):
    token = kube.token_with("reviewer", "joiner-observer")
    async with Kube.connect(kubeconfig_with(token, control_plane.kubeconfig, tmp_path / "c"), read_only=True) as client:
        yield client


async def test_no_token_or_a_wrong_one_gets_401_and_no_rights_403(kube, reviewer):
    viewer, planner = kube.token_with("viewer", "joiner-viewer"), kube.token_with("planner", "joiner-planner")
    nobody = kube.token_with("nobody")
    async with client_with(reviewer) as api:
        del api.headers["Authorization"]
        assert (await api.get("nodepools")).status_code == (await api.post("plan", content="{")).status_code == 401
        tokens = ("wrong", 'é"\\', viewer[:-4], nobody, planner, viewer)
        assert [await status(api, each) for each in tokens] == [401, 401, 401, 403, 403, 200]
        assert await status(api, viewer, "POST", "plan") == 403
        reply = await api.post("plan", headers={"Authorization": f"Bearer {planner}"})
        assert "no catalog" in reply.json()["detail"]  # so it was let in


async def test_verdicts_are_kept_briefly_and_only_so_many(kube, reviewer, monkeypatch):
    monkeypatch.setattr(access, "MOST_VERDICTS", 2)
    token, clock, asked = kube.token_with("leaver", "joiner-viewer"), SimpleNamespace(now=NOW), []

    async def request(method, path, body):
        asked.append(body["spec"].get("token"))
        return await reviewer.request(method, path, body)

    async with client_with(SimpleNamespace(request=request), lambda: clock.now) as api:
        for each in (token, token, "a", "a", "b", token):
            await status(api, each)
        assert list(filter(None, asked)) == [token, "a", "b", token]
        kube.delete("ClusterRoleBinding", "leaver-joiner-viewer")
        assert await status(api, token) == 200
        for _ in range(100):  # until the API server's own cache has followed
            clock.now += access.VERDICT_LIFE + timedelta(seconds=1)
            if await status(api, token) == 403:
                return
        pytest.fail("a right that was taken away still holds")


async def test_nobody_gets_in_while_tokens_cannot_be_reviewed(control_plane, kube, tmp_path):
    config = kubeconfig_with(kube.token_with("powerless"), control_plane.kubeconfig, tmp_path / "config")
    async with Kube.connect(config) as powerless, client_with(powerless) as api:
        assert await status(api, control_plane.token) == 503


async def test_a_read_only_client_sends_no_write_even_as_an_administrator(control_plane, kube):
    async with Kube.connect(control_plane.kubeconfig, read_only=True) as client:
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            with pytest.raises(KubeError, match="was not sent"):
                await client.request(method, "/api/v1/namespaces", {"metadata": {"name": "never-made"}})
    assert kube.get("Namespace", "never-made") is None
