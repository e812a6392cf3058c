"""What a new machine is told, whatever its AMI family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from services.cloud_gateway.aws.classes.problems import ClassProblem
from shared.model.meta import Json
from shared.model.taints import Taint


@dataclass(frozen=True)
class Cluster:
    name: str
    endpoint: str
    ca_bundle: str  # base64
    service_cidr: str = ""
    dns_ip: str = ""

    @property
    def ipv6(self) -> bool:
        return ":" in (self.dns_ip or self.service_cidr)


@dataclass(frozen=True)
class Bootstrap:
    cluster: Cluster
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    kubelet: Json  # as the kubelet's configuration file spells it
    raid0: bool = False
    image_name: str = ""
    users_text: str = field(default="", repr=False)


def invalid(what: str) -> ClassProblem:
    return ClassProblem("InvalidUserData", f"spec.userData {what}")
