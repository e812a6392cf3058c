"""`joiner plan`, as a user runs it."""

import json

import pytest
import typer
import yaml
from typer.testing import CliRunner

from services.cli.plan.command import plan
from shared.model import names
from tests.support.manifests import daemon_set, deployment, node_pool, pod, requirement

app = typer.Typer()
app.command()(plan)

TEMPLATE = deployment("any")["spec"]["template"]


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, [str(each) for each in arguments], input=stdin, catch_exceptions=False)


def report(*manifests, exit_code=0):
    result = run("-f", "-", "-o", "json", stdin=yaml.safe_dump_all(manifests))
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def on_new_nodes(planned):
    return sorted(name.removeprefix("default/") for node in planned["nodes"] for name in node["pods"])


def workload(kind, name, api_version="apps/v1", status=None, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec, "status": status}


def owned(manifest, kind, name):
    manifest["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": kind, "name": name, "controller": True}]
    return manifest


def existing_node(name, cpu, labels=None, **spec):
    resources = {"cpu": cpu, "memory": "16Gi", "pods": "110"}
    return workload("Node", name, "v1", {"capacity": resources, "allocatable": resources}, **spec) | {
        "metadata": {"name": name, "labels": labels}
    }


def test_json_has_the_promised_keys():
    only_m6a = node_pool(
        requirements=[requirement(names.INSTANCE_TYPE, "m6a.xlarge"), requirement(names.CAPACITY_TYPE, "on-demand")]
    )
    planned = report(only_m6a, deployment("web", 2), deployment("huge", cpu="64"), daemon_set("agent"), exit_code=1)
    assert planned["nodes"] == [
        {
            "nodepool": "default",
            "instance_type": "m6a.xlarge",
            "zone": "us-east-1a",
            "capacity_type": "on-demand",
            "usd_per_hour": 0.1728,
            "pods": ["default/web-0", "default/web-1"],
        }
    ]
    (refused,) = planned["unschedulable"]
    assert (refused["pod"], refused["codes"]) == ("default/huge-0", ["resources"])
    assert "3820m beside the DaemonSets" in refused["reason"]
    assert planned["usd_per_hour"] == 0.1728
    assert "solve_seconds" in planned


def test_the_table_shows_cost_refusals_and_the_default_pool_and_keeps_text_as_text():
    odd = pod("odd", nodeSelector={"team": "[bold]\x1b[31m:smile:"})
    result = run("-f", "-", stdin=yaml.safe_dump_all([deployment("web", cpu="1500m", memory="2Gi"), odd]))
    assert result.exit_code == 1
    assert " ".join(result.stdout.splitlines()[1].split()[:7]) == "default c6a.large us-east-1a on-demand 1 1 78%"
    assert "$0.0765 an hour, $55.84 a month" in result.stdout
    assert r"team In [[bold]\x1b[31m:smile:]" in result.stdout
    assert "With no NodePool given" in result.stdout


def test_each_kind_of_workload_counts_its_pods():
    planned = report(
        pod("solo"),
        deployment("idle", 0),
        workload("ReplicaSet", "set", template=TEMPLATE),
        workload("StatefulSet", "set", replicas=2, template=TEMPLATE),
        workload("Job", "job", "batch/v1", parallelism=5, completions=2, template=TEMPLATE),
        workload("Job", "done", "batch/v1", {"conditions": [{"type": "Failed", "status": "True"}]}, template=TEMPLATE),
        workload("CronJob", "cron", "batch/v1", jobTemplate={"spec": {"template": TEMPLATE}}),
        workload("CronJob", "off", "batch/v1", suspend=True, jobTemplate={"spec": {"template": TEMPLATE}}),
        workload("Job", "foreign", "batch.example.com/v1"),
        workload("Secret", "web", "v1"),
    )
    assert on_new_nodes(planned) == ["cron-0", "job-0", "job-1", "set-0", "set-1", "set-2", "solo"]
    assert "Passed over: 1 Job, 1 Secret." in planned["notes"]


@pytest.mark.parametrize("with_middle_owners", [True, False])
def test_a_cluster_dump_counts_each_pod_once(with_middle_owners):
    middle = [
        owned(workload("ReplicaSet", "web-abc", replicas=3, template=TEMPLATE), "Deployment", "web"),
        owned(workload("Job", "cron-123", "batch/v1", template=TEMPLATE), "CronJob", "cron"),
    ]
    items = [
        existing_node("n1", "3"),
        existing_node("cordoned", "64", unschedulable=True),
        deployment("web", 4, cpu="1"),
        workload("CronJob", "cron", "batch/v1", jobTemplate={"spec": {"template": TEMPLATE}}),
        owned(pod("web-abc-x", cpu="1", nodeName="n1"), "ReplicaSet", "web-abc"),
        owned(pod("web-abc-y", cpu="1", nodeName="n1"), "ReplicaSet", "web-abc"),
        owned(pod("web-abc-z", cpu="1"), "ReplicaSet", "web-abc"),
        owned(pod("cron-123-x", nodeName="cordoned"), "Job", "cron-123"),
        pod("ended", cpu="3", nodeName="n1") | {"status": {"phase": "Succeeded"}},
        *(middle if with_middle_owners else ()),
    ]
    planned = report({"apiVersion": "v1", "kind": "List", "items": items})
    assert planned["existing_nodes"] == [{"name": "n1", "pods": ["default/web-0"]}]
    assert on_new_nodes(planned) == ["web-abc-z"]


def test_existing_nodes_count_against_their_pools_limits():
    full = existing_node("n1", "4", {names.NODEPOOL: "default"})
    planned = report(node_pool(limits={"cpu": 10}), full, pod("big", cpu="7"), exit_code=1)
    assert "cpu: 6 of 10 left" in planned["unschedulable"][0]["reason"]


def test_files_folders_and_formats_can_be_mixed(tmp_path):
    (tmp_path / "chart/.git").mkdir(parents=True)
    (tmp_path / "chart/.git/junk.yaml").write_text("{{")
    (tmp_path / "chart/values.yaml").write_text("replicas: 3")
    (tmp_path / "chart/a.yml").write_text(f"---\n---\n{yaml.safe_dump(pod('a'))}---\n", "utf-16", newline="\r\n")
    (tmp_path / "b.json").write_text(json.dumps(pod("b"), indent="\t"), "utf-8-sig")
    kindless = {key: value for key, value in pod("c").items() if key not in ("kind", "apiVersion")}
    listed = json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [kindless]})
    result = run("-f", tmp_path / "chart", tmp_path / "b.json", "-f", "-", "-o", "json", stdin=listed)
    assert on_new_nodes(json.loads(result.stdout)) == ["a", "b", "c"]


def test_nulls_are_absent_and_dates_are_text():
    text = """
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: null, labels: {built: 2024-01-01}, annotations: {sign: =}}
        spec: {affinity: null, tolerations: null, containers: [{name: main, resources: {requests: null}}]}
    """
    assert on_new_nodes(json.loads(run("-f", "-", "-o", "json", stdin=text).stdout)) == ["web"]


def test_a_catalog_file_replaces_the_bundled_one(tmp_path):
    place = [requirement(names.ZONE, "z"), requirement(names.CAPACITY_TYPE, "on-demand")]
    types = [
        {"name": "box", "resources": {"cpu": 8, "memory": "8Gi"}, "offerings": [{"Price": 3, "Requirements": place}]}
    ]
    (tmp_path / "types.json").write_text(json.dumps(types))
    result = run("-f", "-", "--catalog", tmp_path / "types.json", "-o", "json", stdin=json.dumps(pod("web")))
    assert json.loads(result.stdout)["usd_per_hour"] == 3


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            deployment("web", cpu="lots"),
            "Deployment default/web: spec.template.spec.containers[0].resources.requests.cpu",
        ),
        (pod("web", memory="-1Gi"), "Pod default/web: spec.containers[0].resources.requests.memory: -1Gi is negative"),
        (deployment("web", "three"), "Deployment default/web: spec.replicas: Expected `int`, got `str`"),
        (deployment("web", -1), "spec.replicas: Expected `int` >= 0"),
        (deployment("web", 10**12), "more than the limit of 1,000,000"),
        (pod("web") | {"metadata": {}}, "Pod: metadata.name: it is missing"),
        (pod("web") | {"apiVersion": None}, "Pod default/web: apiVersion"),
        (
            node_pool(requirements=[requirement(names.HOSTNAME, "x")]),
            "NodePool default: spec.template.spec.requirements[0]",
        ),
        (node_pool() | {"apiVersion": "karpenter.sh/v1beta1"}, "karpenter.sh/v1beta1 is no longer served"),
        ("kind: Pod\n  name: [", "line 2"),
        (deployment("web") | {"kind": "Deploymnet"}, "apps/v1 has no kind 'Deploymnet'"),
        (pod("web") | {"kind": "pod"}, "v1 has no kind 'pod'"),
        ("just words", "has no kind"),
        ("", "no Kubernetes object"),
        ("- " * 100_000, "nested deeper"),
        (ALIAS_BOMB, "its aliases stand for more"),
        ("a: &a [*a]", "its aliases stand for more"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_exits_with_2_and_names_the_cause(tmp_path, content, message):
    path = tmp_path / "input.yaml"
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    result = run("-f", path, "-o", "json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_missing_files_exit_with_2(tmp_path):
    for arguments in (["-f", tmp_path / "absent"], ["-f", "-", "--catalog", tmp_path / "absent"]):
        result = run(*arguments)
        assert result.exit_code == 2
        assert "absent: No such file" in result.stderr
