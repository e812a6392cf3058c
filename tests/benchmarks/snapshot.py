"""Measures the provisioner's snapshot of 5,000 nodes and 150,000 pods: `python -m tests.benchmarks.snapshot`."""

import time

import msgspec
from msgspec.structs import replace

from services.provisioner.settings import ProvisionerSettings
from shared.capacity.snapshot import Snapshots
from shared.events import types as ev
from shared.events.revisions import current_revision
from shared.model import names
from shared.model.pod_spec import Pod
from shared.model.pods import PodRecord, record_of
from tests.support import manifests
from tests.support.spine import NOW, PURCHASE, MemoryLog, fresh_view, machine, node_class, planned, pool

NODES, PODS_PER_NODE, DAEMONS, APPLICATIONS, CHANGED = 5000, 30, 4, 2000, 100
SIZE = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"}


def cluster():
    view, log = fresh_view(pool(), node_class()), MemoryLog()
    templates = [record_of(msgspec.convert(manifests.pod(f"app-{n}"), Pod)) for n in range(APPLICATIONS)]
    for index in range(NODES):
        name = f"node-{index}"
        claim, node = machine(name)
        node = replace(node, metadata=replace(node.metadata, labels={names.INITIALIZED: "true", names.HOSTNAME: name}))
        for each in (claim, node):
            view.apply(type(each), name, replace(each, status=replace(each.status, capacity=SIZE, allocatable=SIZE)))
        log.record(planned(name), ev.ClaimLaunched(name, name, PURCHASE, current_revision(view, claim)))
        for slot in range(PODS_PER_NODE):
            uid, daemon = f"{name}-{slot}", slot < DAEMONS
            template = templates[slot if daemon else (index * PODS_PER_NODE + slot) % APPLICATIONS]
            owner = {"owner_kind": "DaemonSet" if daemon else "ReplicaSet", "owner_name": template.name}
            view.apply(PodRecord, uid, replace(template, name=uid, uid=uid, node_name=name, started_at=NOW, **owner))
    return view, log.state


def main():
    view, state = cluster()
    snapshots = Snapshots(view, state, ProvisionerSettings.model_construct())

    def cpu_seconds(changed_slot):
        for index in range(CHANGED):
            view.apply(PodRecord, f"node-{index}-{changed_slot}", None)
        started = time.process_time()
        snapshots.take((), NOW)
        return time.process_time() - started

    first, later = cpu_seconds(DAEMONS), min(map(cpu_seconds, range(DAEMONS + 1, DAEMONS + 6)))
    print(f"first: {first:.3f} s; with {CHANGED} nodes changed: {later:.3f} s, or {later / first:.2f} of it")


if __name__ == "__main__":
    main()
