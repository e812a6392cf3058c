"""A class, with what its selectors found: all that a launch needs from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from services.cloud_gateway.aws.classes import tags
from services.cloud_gateway.aws.classes.class_hash import stamp
from services.cloud_gateway.aws.classes.user_data.bootstrap import Cluster
from shared.model import ec2_names
from shared.model.ec2 import CapacityReservation, EC2NodeClassSpec, EC2NodeClassStatus, Subnet
from shared.model.meta import Labels


@dataclass(frozen=True)
class CountedSubnet:
    subnet: Subnet
    free_addresses: int
    counted_at: datetime  # launches since then are not in the count


@dataclass(frozen=True)
class CountedReservation:
    reservation: CapacityReservation
    free_slots: int
    total_slots: int
    counted_at: datetime


@dataclass(frozen=True)
class ResolvedClass:
    name: str
    uid: str
    generation: int
    spec: EC2NodeClassSpec = field(repr=False)  # it has the user data
    status: EC2NodeClassStatus  # AMIs, security groups and the instance profile
    cluster: Cluster
    subnets: tuple[CountedSubnet, ...]
    reservations: Mapping[str, CountedReservation]  # by ID

    @property
    def stamp(self) -> Labels:
        """The class hash and its version."""
        return stamp(self.spec, self.cluster.ca_bundle)

    @property
    def claim_annotations(self) -> Labels:
        """For a claim that is launched from this."""
        return self.stamp | {ec2_names.INSTANCE_PROFILE_NAME: self.status.instance_profile}

    def tags(self, pool_name: str) -> Labels:
        """For all that a launch creates."""
        return self.spec.tags | tags.of_launch(self.cluster.name, self.name, pool_name)

    def instance_tags(self, pool_name: str, claim_uid: str) -> Labels:
        """Not for templates, which claims share."""
        return self.tags(pool_name) | {tags.CLAIM_UID: claim_uid}
