"""Settings that every service reads from its environment. Karpenter's names are kept where it has one."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, PlainValidator, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from shared.model.durations import parse_duration
from shared.model.pod_spec import SpreadConstraint
from shared.model.providers import CloudProvider
from shared.model.scheduler_config import parse_default_spread
from shared.model.takeover import KarpenterLease
from shared.runtime.feature_gates import FeatureGates, FeatureGateSetting

_KARPENTER_LEASE = KarpenterLease.FIELD_SELECTOR.partition("=")[2]

Duration = Annotated[
    timedelta, BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value)
]
Port = Annotated[int, Field(ge=1, le=65535)]
# All that is read of it is the default spread.
SchedulerConfig = Annotated[
    tuple[SpreadConstraint, ...], NoDecode, PlainValidator(lambda text: parse_default_spread(text or ""))
]


class StartupError(Exception):
    """The service cannot run as it is configured."""


def _starting_with(*prefixes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(prefixes):
            raise ValueError(f"must start with {' or '.join(prefixes)}")
        return url

    return AfterValidator(check)


def only(supported: object, lack: str) -> AfterValidator:
    """For a setting of Karpenter's whose other values ask for something that we lack."""

    def check(value: object) -> object:
        if value != supported:
            raise ValueError(f"not supported: {lack}")
        return value

    return AfterValidator(check)


class BusAccess(BaseSettings):
    """What a connection to NATS may need besides its URL."""

    model_config = SettingsConfigDict(env_ignore_empty=True, hide_input_in_errors=True, frozen=True)

    nats_user: str | None = None
    nats_password_file: FilePath | None = None
    nats_ca_file: FilePath | None = None  # with it, TLS is required
    nats_tls_server_name: str | None = None  # the name in the certificate, if the URL has another


class Settings(BusAccess):
    database_url: Annotated[SecretStr, _starting_with("postgresql://", "postgres://")]
    nats_url: Annotated[SecretStr, _starting_with("nats://", "tls://", "tcp://")]
    kubeconfig: Path | None = None  # without it, the pod's service account; never ~/.kube/config
    cloud_provider: CloudProvider = "simulated"  # the same for every service
    prediction_source: Literal["vpa", "annotation"] = "vpa"
    observe: bool = False  # write nothing to the cluster or the cloud
    log_level: Literal["debug", "info", "error"] = "info"
    bind_address: str = "127.0.0.1"
    metrics_port: Port = 8080
    health_probe_port: Port = 8081
    lease_duration: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=10)
    feature_gates: FeatureGateSetting = FeatureGates()
    ignore_dra_requests: bool = True
    log_output_paths: Annotated[str, only("stdout", "logs go only to stdout")] = "stdout"
    log_error_output_paths: Annotated[str, only("stderr", "the logger's own errors go only to stderr")] = "stderr"
    # Under another name we would miss a running Karpenter, and both would act.
    leader_election_name: Annotated[
        str, only(_KARPENTER_LEASE, f"Karpenter is looked for only under {_KARPENTER_LEASE}; stop it, then unset this")
    ] = _KARPENTER_LEASE
