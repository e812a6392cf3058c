"""What `joiner hand-back` undoes of repair and deletion costs."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import msgspec

from services.cli import hand_back
from shared.model import names
from shared.model.cluster import Node, NodeSpec
from shared.model.meta import ObjectMeta
from shared.model.taints import REBOOTING, Taint
from tests.support import manifests


async def test_it_leaves_no_reboot_taint_and_no_deletion_cost_but_the_users_own(monkeypatch):
    node = Node(NodeSpec(taints=(REBOOTING, Taint(key="mine", effect="NoSchedule"))), metadata=ObjectMeta("sick"))
    ours = dict.fromkeys((names.POD_DELETION_COST, names.OUR_DELETION_COST), "-2147483648")
    pods = [manifests.pod("ours", annotations=ours), manifests.pod("yours", annotations={names.POD_DELETION_COST: "5"})]

    async def pages(_):
        yield SimpleNamespace(items=map(msgspec.json.encode, pods))

    kube = mock.AsyncMock(pages=pages)
    kube.all.side_effect = lambda kind: [node] if kind is Node else []
    kube.request.return_value = b"{}"
    monkeypatch.setattr(hand_back, "connect", lambda _: contextlib.nullcontext(kube))

    assert await hand_back._hand_back("") == 0
    patches = {call.args[1].rpartition("/")[2]: msgspec.to_builtins(call.args[2]) for call in kube.request.mock_calls}
    assert patches.keys() == {"sick", "ours"}
    assert [each["key"] for each in patches["sick"]["spec"]["taints"]] == ["mine"]
    assert patches["ours"]["metadata"]["annotations"] == dict.fromkeys(ours)
