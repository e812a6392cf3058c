"""Which DaemonSets a new node waits for before it opens."""

import msgspec
import pytest

from services.nodeclaim_lifecycle.daemons import awaits_daemons
from shared.model.cluster import DaemonSet, Node
from shared.model.view import ClusterView
from tests.simulation.scheduler import pin_to
from tests.support import manifests

NODE = msgspec.convert(
    {
        "metadata": {"name": "new", "labels": {"disk": "ssd", "topology.kubernetes.io/zone": "a"}},
        "spec": {"taints": [{"key": "starting", "effect": "NoSchedule"}]},
    },
    Node,
)


@pytest.mark.parametrize(
    ("spec", "awaited"),
    [
        ({}, True),
        ({"nodeSelector": {"disk": "ssd"}}, True),
        (pin_to("new"), True),
        ({"tolerations": []}, False),
        ({"nodeSelector": {"disk": "hdd"}}, False),
        ({"nodeSelector": {"topology.ebs.csi.aws.com/zone": "a"}}, False),
        (pin_to("other"), False),
    ],
)
def test_a_node_waits_only_for_daemons_that_would_run_on_it(spec, awaited):
    view, daemon_set = ClusterView(), manifests.daemon_set("agent")
    daemon_set["spec"]["template"]["spec"] |= {"tolerations": [{"key": "starting"}], **spec}
    view.apply(DaemonSet, "agent", msgspec.convert(daemon_set, DaemonSet))
    assert awaits_daemons(view, NODE) is awaited
