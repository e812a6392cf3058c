import pytest

from services.cloud_gateway.main import AwsGatewaySettings
from shared.runtime.feature_gates import FeatureGates
from shared.runtime.service import run_service
from tests.support.metrics import documented


@pytest.fixture(autouse=True)
def required(monkeypatch):
    servers = {"DATABASE_URL": "postgresql://127.0.0.1/x", "NATS_URL": "nats://127.0.0.1"}
    for name, value in (servers | {"CLUSTER_NAME": "c", "AWS_REGION": "us-east-1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("shared.runtime.service.configure_logging", lambda *_: pytest.fail("it would have started"))


def test_one_gate_leaves_the_others_at_their_defaults(monkeypatch):
    monkeypatch.setenv("FEATURE_GATES", " NodeRepair = true, Drift=true, ")

    assert AwsGatewaySettings().feature_gates == FeatureGates(node_repair=True, reserved_capacity=True)


def test_settings_that_are_documented_as_ignored_change_nothing(monkeypatch):
    before = AwsGatewaySettings()
    ignored = [name for name, where in documented("Setting").items() if where == "Ignored"]
    for name in ignored:
        monkeypatch.setenv(name, "anything")

    assert "MEMORY_LIMIT" in ignored
    assert AwsGatewaySettings() == before


def test_the_gateway_reads_the_settings_that_are_documented_for_aws():
    named = {name.lower() for name, where in documented("Setting").items() if where == "cloud-gateway on AWS"}

    assert "cluster_name" in named
    assert named <= AwsGatewaySettings.model_fields.keys()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("FEATURE_GATES", "NodeRepair=maybe", "NodeRepair"),
        ("FEATURE_GATES", "ReservedCapacity=false", "ReservedCapacity=false is not supported"),
        ("AWS_FEATURE_GATES", "NodeClassCEL=true", "not supported: NodeClassCEL"),
        ("ENABLE_ZONAL_SHIFT", "true", "not supported"),
        ("LOG_OUTPUT_PATHS", "stdout,/var/log/k", "not supported"),
        ("LEADER_ELECTION_NAME", "other", "not supported"),
    ],
)
def test_what_we_lack_stops_the_service_by_name(monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)

    with pytest.raises(SystemExit, match=f"bad settings: {name}: {words}"):
        run_service("cloud-gateway", AwsGatewaySettings, None)
