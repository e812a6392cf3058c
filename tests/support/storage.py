"""Builders of storage manifests."""

from shared.model import names
from tests.support.manifests import requirement
from tests.support.problems import CSI


def _object(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def storage_class(name="fast", *zones, provisioner=CSI, mode="WaitForFirstConsumer", **fields):
    """Each zone is a term of its allowed topologies."""
    terms = [{"matchLabelExpressions": [{"key": names.ZONE, "values": [zone]}]} for zone in zones]
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": terms}
    return _object("storage.k8s.io/v1", "StorageClass", name, **fields)


def claim(name, class_name="fast", *, phase="Pending", metadata=None, **spec):
    metadata, spec = {"namespace": "default", **(metadata or {})}, {"storageClassName": class_name, **spec}
    return _object("v1", "PersistentVolumeClaim", name, metadata, spec=spec, status={"phase": phase})


def volume(name, *values, key=names.ZONE, metadata=None, **spec):
    """Each value is a term of its node affinity."""
    terms = [{"matchExpressions": [requirement(key, value)]} for value in values]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}
    return _object("v1", "PersistentVolume", name, metadata, spec=affinity | spec)


def bound(name, *values, class_name="fast", **fields):
    """A claim, and the volume that it is bound to."""
    return [claim(name, class_name, phase="Bound", volumeName=f"pv-{name}"), volume(f"pv-{name}", *values, **fields)]


def csi_node(name, limit, driver=CSI):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return _object("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def using(*claims):
    """A pod's volumes."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
