"""Every service and a real control plane, in front of moto."""

import json
from datetime import UTC, datetime, timedelta

from typer.testing import CliRunner

from services.cli.main import app
from tests.support.aws_fleet import CAPACITY_TYPE, TYPE, AwsWorld, ec2_event, ec2_node_class
from tests.support.aws_kubelets import instances_of, kubelets, tags_of
from tests.support.kube import condition
from tests.support.manifests import deployment, disruption_budget, node_pool, requirement
from tests.support.waiting import eventually


def test_a_pod_gets_an_instance_that_a_spot_warning_replaces_and_scale_in_ends(start_stack, account):
    stack = start_stack(env=account.env)
    kube, sqs = stack.kube, account.client("sqs")
    wanted = [requirement(TYPE, "m5.large"), requirement(CAPACITY_TYPE, "spot")]
    pool = node_pool(requirements=wanted, template={"nodeClassRef": AwsWorld.class_ref})
    kube.apply(ec2_node_class(account), pool, deployment("web"), disruption_budget("web", maxUnavailable=0))

    def nodes_in_use():
        return {pod["spec"]["nodeName"] for pod in kube.running_pods()}

    with kubelets(account, kube):
        [first] = eventually(nodes_in_use, timeout=150)
        [claim] = kube.list("NodeClaim")
        instance = instances_of(account)[first]
        zone = instance["Placement"]["AvailabilityZone"]
        assert (instance["InstanceLifecycle"], instance["SubnetId"]) == ("spot", account.subnets[zone])
        assert claim["status"]["providerID"] == f"aws:///{zone}/{first}"
        assert condition(claim, "Drifted") is None
        eventually(
            lambda: tags_of(instances_of(account)[first]).get("karpenter.sh/nodeclaim") == claim["metadata"]["name"]
        )

        # The budget allows no eviction, so only the warning's deadline moves the pod: 30 s of grace before it.
        sent = datetime.now(UTC) - timedelta(seconds=85)
        warning = ec2_event("EC2 Spot Instance Interruption Warning", first, sent)
        sqs.send_message(QueueUrl=account.queue_url, MessageBody=warning)
        [second] = eventually(lambda: nodes_in_use() - {first})
        assert instances_of(account)[second]["Placement"]["AvailabilityZone"] != zone
        eventually(lambda: first in instances_of(account, "terminated"))
        queue = sqs.get_queue_attributes(QueueUrl=account.queue_url, AttributeNames=["All"])["Attributes"]
        assert queue["ApproximateNumberOfMessages"] == queue["ApproximateNumberOfMessagesNotVisible"] == "0"

        kube.scale("web", 0)
        eventually(lambda: not (instances_of(account) or kube.list("NodeClaim") or kube.list("Node")))
        assert set(instances_of(account, "terminated")) == {first, second}

    doctor = ["doctor", "-o", "json", "--state-dir", str(stack.state.path)]
    report = json.loads(CliRunner().invoke(app, doctor, env={"CLOUD_PROVIDER": "aws"}).stdout)
    assert {each["status"] for each in report["checks"]} == {"ok"}, report
    assert f"cluster {account.cluster}, with 0 instances" in report["checks"][-1]["detail"]
    assert ([each["claims"] for each in report["pools"]], report["unsupported"]) == ([0], [])
