"""Chooses the catalog: the one that was given, or the bundled one as the input's node classes shape it."""

from collections.abc import Iterator

from shared.catalogs.ec2 import REGION, ec2_catalog
from shared.catalogs.ec2_estimates import estimated_catalog, why_unlaunchable
from shared.manifests.objects import Objects
from shared.manifests.wording import listed
from shared.model.catalog import Catalog
from shared.model.ec2 import EC2NodeClass, EC2NodeClassSpec
from shared.model.karpenter import NodePool
from shared.model.meta import ObjectMeta

_PLAIN = EC2NodeClassSpec(ami_family="AL2023")


def catalog_for(objects: Objects, given: Catalog | None) -> tuple[Catalog, list[str]]:
    refs = [pool.node_class_ref for pool in objects.of(NodePool)]
    wanted = {ref.name for ref in refs if ref.kind == EC2NodeClass.KIND}
    classes = [each for each in objects.of(EC2NodeClass) if each.name in wanted and not given]
    notes = [note for each in classes for note in _notes(each)]
    if unused := [each.name for each in objects.of(EC2NodeClass) if given or each.name not in wanted]:
        cause = "--catalog gives the sizes" if given else "no NodePool names it"
        notes.append(f"Passed over, as {cause}: EC2NodeClass {listed(unused)}.")
    if given or not wanted:
        return given or ec2_catalog(), notes
    present = {each.name for each in classes}
    if absent := sorted(wanted - present):
        notes.append(f"Not in the input, so taken to be AL2023 with its defaults: EC2NodeClass {listed(absent)}.")
    plain = (EC2NodeClass(_PLAIN, metadata=ObjectMeta(name)) for name in sorted({ref.name for ref in refs} - present))
    return estimated_catalog([*classes, *plain]), notes


def _notes(node_class: EC2NodeClass) -> Iterator[str]:
    title = f"EC2NodeClass {node_class.name}"
    if cause := why_unlaunchable(node_class.spec):
        yield f"{title} would launch nothing: {cause}."
        return
    if node_class.spec.capacity_reservation_selector_terms:
        yield f"{title}: its capacity reservations are left out, as only AWS knows their size."
    if not all(each.zone.startswith(REGION) for each in node_class.status.subnets):
        yield f"{title}: the types and prices are those of {REGION}."
