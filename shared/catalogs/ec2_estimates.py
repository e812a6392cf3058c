"""What an EC2NodeClass could launch, estimated from the bundled figures where no AWS account can be asked."""

import re
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from shared.catalogs.ec2 import REGION, ZONES, Row, bundled_rows, gpu_labels, made_up_offerings
from shared.catalogs.ec2_classes import class_catalog
from shared.catalogs.ec2_sizes import Overheads, Sizer
from shared.catalogs.ec2_types import Description, gpu_resources
from shared.model import ec2_names as aws
from shared.model.catalog import Catalog, ClassTerms, InstanceType, Sizing
from shared.model.ec2 import AMI, EC2NodeClass, EC2NodeClassSpec, Subnet
from shared.model.quantities import Resources

_LAUNCHED_FAMILIES = ("AL2023", "Bottlerocket", "Custom")
_ANY_IMAGE = (AMI("", ()),)


@cache
def bundled_descriptions() -> dict[str, Description]:
    traits = {row["name"]: row for row in bundled_rows("ec2-traits.csv")}
    return {row["name"]: _description(row, traits.get(row["name"], {})) for row in bundled_rows()}


def _description(row: Row, traits: Row) -> Description:
    """Where the addresses of an interface are not known, one interface holds them all."""
    pods = int(row["max_pods"])
    addresses = int(traits.get("addresses_per_interface", pods - 1))
    devices = {name: int(traits[name]) for name in (aws.EFA, aws.NEURON, aws.NEURON_CORE) if traits.get(name)}
    labels = {key: value for key, value in traits.items() if key in aws.MACHINE_LABELS}
    return Description(
        name=row["name"],
        arch=row["arch"],
        vcpus=int(row["vcpu"]),
        memory_mib=int(row["memory_mib"]),
        interfaces=(pods - 2) // (addresses - 1),
        addresses_per_interface=addresses,
        instance_store_gb=int(traits.get("instance_store_gb", 0)),
        devices=devices | gpu_resources(row["gpu_manufacturer"], int(row["gpu_count"])),
        traits={key: value for key, value in labels.items() if value or key == aws.HYPERVISOR} | gpu_labels(row),
    )


def why_unlaunchable(spec: EC2NodeClassSpec) -> str:
    """Only the causes that bear on an estimate."""
    if spec.family not in _LAUNCHED_FAMILIES:
        return f"the AMI family {spec.family} is not supported"
    try:
        Sizer(spec)
    except ValueError as error:
        return str(error)
    return ""


def estimated_catalog(classes: Sequence[EC2NodeClass]) -> Catalog:
    """A class goes by its status where it has one. Otherwise it is in every zone, with an image for every type."""
    known = {each.zone: each for node_class in classes for each in node_class.status.subnets}
    subnets = tuple(known[zone] for zone in sorted(known)) or tuple(Subnet("", zone) for zone in ZONES)
    zone_labels = {each.zone: {aws.ZONE_ID: each.zone_id} if each.zone_id else None for each in subnets}
    described, zones = bundled_descriptions(), tuple(zone_labels)
    offered = [
        (
            described[row["name"]],
            tuple(replace(each, labels=zone_labels[each.zone]) for each in made_up_offerings(row, zones)),
        )
        for row in bundled_rows()
    ]
    assumed = (
        replace(
            each,
            status=replace(each.status, subnets=each.status.subnets or subnets, amis=each.status.amis or _ANY_IMAGE),
        )
        for each in classes
        if not why_unlaunchable(each.spec)
    )
    region = re.sub(r"(?<=[0-9])[^0-9].*", "", zones[0]) if known else REGION
    return replace(class_catalog(offered, assumed, region, Overheads()), cloud_labels=aws.MACHINE_LABELS)


def with_edited_class(catalog: Catalog, name: str, old: EC2NodeClassSpec | None, new: EC2NodeClassSpec) -> Catalog:
    """A live catalog, with the class's sizes moved by as much as the edit moves the bundled ones.

    The class keeps its zones and images. A new one gets them all.
    """
    classes = dict(catalog.classes or {})
    terms = classes.pop(name, None)
    if why_unlaunchable(new):
        return replace(catalog, classes=classes)
    listed, before = catalog.types, Sizer()
    if terms and old and not why_unlaunchable(old):
        listed = tuple(catalog.sizings[terms.sizing].applied(each, index) for index, each in enumerate(listed))
        before = Sizer(old)
    after = Sizer(new)
    sizing = Sizing.of(catalog.types, [_moved(each, before, after) for each in listed])
    terms = terms or ClassTerms(tuple(sorted({each.zone for listed in catalog.types for each in listed.offerings})))
    classes[name] = replace(terms, sizing=len(catalog.sizings))
    return replace(catalog, classes=classes, sizings=(*catalog.sizings, sizing))


def _moved(listed: InstanceType, before: Sizer, after: Sizer) -> tuple[Resources, Resources]:
    if not (described := bundled_descriptions().get(listed.name)):
        return listed.capacity, listed.allocatable
    capacity, allocatable = (
        {name: max(0, amount + new.get(name, 0) - old.get(name, 0)) for name, amount in amounts.items()}
        for amounts, old, new in zip(
            (listed.capacity, listed.allocatable), before.size(described), after.size(described), strict=True
        )
    )
    return capacity, allocatable
