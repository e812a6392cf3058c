"""What the chart renders."""

import json
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from services.cli.run import SERVICES
from services.watcher import main as watcher
from shared.runtime.feature_gates import FeatureGates
from tests.support.chart import CHART, EVERYTHING, NAMESPACE, HelmError, helm, of_kind, render
from tests.support.release import RESTRICTED

AWS = {
    "cloudProvider": "aws",
    "aws": {"clusterName": "c", "region": "r", "roleArn": "ROLE", "credentialsSecret": "aws-keys"},
}
EXTERNAL = {
    "postgres": {"bundled": False, "external": {"secret": "database", "caSecret": "database-ca"}},
    "nats": {"bundled": False, "external": {"urls": ["tls://a:4222", "tls://b:4222"], "secret": "bus"}},
}
OTHER_DISKS = {"postgres": {"persistence": {"enabled": False}}, "nats": {"persistence": {"enabled": True}}}


def pod_specs(objects):
    workloads = of_kind(objects, "Deployment", "StatefulSet")
    return {name: each["spec"]["template"]["spec"] for name, each in workloads.items()}


def rights(role):
    return {
        (group, resource, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_helm_lint_passes():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


@pytest.mark.parametrize("values", [AWS | EXTERNAL | EVERYTHING, OTHER_DISKS | {"observe": True}])
def test_the_api_server_admits_it_under_the_restricted_level(kube, values):
    """test_release.py installs the defaults."""

    def try_out(manifest):
        path = kube.path(manifest["kind"], None, manifest["metadata"].get("namespace"))
        return kube.request("POST", path, manifest, params={"dryRun": "All", "fieldValidation": "Strict"})

    kube.apply(
        RESTRICTED,
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}},
    )
    objects = render(**values)
    kube.apply(*of_kind(objects, "ServiceAccount").values())
    for each in objects:
        if each["kind"] != "ServiceAccount" and each["metadata"]["name"] not in ("joiner-viewer", "joiner-planner"):
            try_out(each)
    for name, spec in pod_specs(objects).items():
        volumes = {each["name"]: each for each in [{"name": "data", "emptyDir": {}}, *spec["volumes"]]}
        metadata, spec = {"name": name, "namespace": NAMESPACE}, spec | {"volumes": list(volumes.values())}
        assert try_out({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})["metadata"]["uid"]


def test_on_aws_all_is_doubled_off_managed_nodes_and_only_the_gateway_has_credentials():
    objects = render(**AWS, installCrds=True, serviceMonitor={"enabled": True})
    replicas = {name: each["spec"]["replicas"] for name, each in of_kind(objects, "Deployment", "StatefulSet").items()}
    assert replicas == dict.fromkeys(SERVICES, 2) | {"nats": 3, "postgres": 1}
    assert set(of_kind(objects, "PodDisruptionBudget")) == {*SERVICES, "nats"}
    for spec in pod_specs(objects).values():
        (term,) = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
            "nodeSelectorTerms"
        ]
        assert term["matchExpressions"] == [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]
        assert spec["dnsPolicy"] == "Default"
    holders = [
        each["metadata"]["name"] for each in objects if '"ROLE"' in (text := json.dumps(each)) or "aws-keys" in text
    ]
    assert holders == ["joiner-cloud-gateway"] * 2
    (monitor,) = of_kind(objects, "ServiceMonitor").values()
    assert monitor["spec"]["selector"]["matchLabels"] == of_kind(objects, "Service")["metrics"]["metadata"]["labels"]
    definitions = of_kind(objects, "CustomResourceDefinition").values()
    kinds = {each["spec"]["names"]["kind"] for each in definitions}
    assert kinds == {"NodePool", "NodeClaim", "NodeOverlay", "EC2NodeClass", "ClusterPolicy"}
    assert {each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in definitions} == {"keep"}


def test_there_is_one_simulated_cloud_however_many_replicas():
    assert of_kind(render(replicas=3), "Deployment")["cloud-gateway"]["spec"]["replicas"] == 1


@pytest.mark.parametrize("provider", [{}, AWS])
def test_an_observer_can_write_nothing(provider):
    objects = render(observe=True, observerRole=True, **provider, **EVERYTHING)
    granted = set().union(*(rights(each) for each in objects if each["kind"] in ("Role", "ClusterRole")))
    writes = {resource for _, resource, verb in granted if verb not in ("get", "list", "watch")}
    assert writes == {"tokenreviews", "subjectaccessreviews", "plans"}
    assert not {resource for _, resource, _ in granted} & {"secrets", "configmaps", "*"}


@pytest.mark.parametrize(
    "values",
    [
        {},
        AWS | EVERYTHING,
        {"featureGates": {"CapacityBuffer": True, "PredictionEnabled": True}, "predictionSource": "annotation"},
        {"schedulerConfig": EVERYTHING["schedulerConfig"]},
    ],
)
async def test_the_watcher_may_read_just_what_it_watches(values, monkeypatch):
    objects, watched = render(**values), set()
    for each in pod_specs(objects)["watcher"]["containers"][0]["env"]:
        if "value" in each and not each["name"].startswith(("NATS", "PG")):
            monkeypatch.setenv(each["name"], each["value"])
    settings = watcher.WatcherSettings(database_url="postgresql://", nats_url="nats://")

    def note(kind, *_, **__):
        watched.update((kind.API_VERSION.rpartition("/")[0], kind.PLURAL, verb) for verb in ("list", "watch"))
        return SimpleNamespace(run=lambda: None, listed=AsyncMock())

    monkeypatch.setattr(watcher, "KindWatch", note)
    monkeypatch.setattr(watcher, "Standby", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        await watcher.start(SimpleNamespace(settings=settings, connect_kube=AsyncMock(), spawn=lambda *_: 0, bus=None))
    assert rights(of_kind(objects, "ClusterRole")["watcher"]) == watched


def test_the_schema_knows_every_gate():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert set(schema["properties"]["featureGates"]["properties"]) == set(FeatureGates().model_dump(by_alias=True))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"cloudProvider": "aws"}, "clusterName"),
        ({"featureGates": {"NodeRepiar": True}}, "NodeRepiar"),
        ({"settings": {"AWS_SECRET_ACCESS_KEY": "x"}}, "AWS_SECRET_ACCESS_KEY"),
        ({"settings": {"OBSERVE": True}}, "OBSERVE is refused: set the value observe"),
        ({"aws": {"clusterName": "c"}}, "set cloudProvider=aws"),
        ({"nats": {"bundled": False}}, "urls"),
        ({"postgres": {"bundled": False}}, "secret"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(HelmError, match=named):
        render(**values)
