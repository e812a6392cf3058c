"""Bottlerocket's TOML settings. Ours replace the user's, except that labels are merged."""

import re
import tomllib

import tomli_w

from services.cloud_gateway.aws.classes.user_data.bootstrap import Bootstrap, invalid
from shared.model.meta import Json

SETTINGS = {  # by the kubelet's name for them
    "clusterDNS": "cluster-dns-ip",
    "maxPods": "max-pods",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
    "evictionHard": "eviction-hard",
    "evictionSoft": "eviction-soft",
    "evictionSoftGracePeriod": "eviction-soft-grace-period",
    "evictionMaxPodGracePeriod": "eviction-max-pod-grace-period",
    "imageGCHighThresholdPercent": "image-gc-high-threshold-percent",
    "imageGCLowThresholdPercent": "image-gc-low-threshold-percent",
    "cpuCFSQuota": "cpu-cfs-quota-enforced",
}
_BINDS_BY_DEFAULT = (1, 46)
_STORAGE_DIRS = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")


def render(bootstrap: Bootstrap) -> bytes:
    try:
        return tomli_w.dumps(_merged(tomllib.loads(bootstrap.users_text), bootstrap)).encode()
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line \d+, column \d+\)$", str(error))  # the rest may quote the text
        raise invalid(f"is not valid TOML{place[0] if place else ''}") from None


def _merged(document: Json, bootstrap: Bootstrap) -> Json:
    cluster = bootstrap.cluster
    taints: dict[str, list[str]] = {}
    for taint in bootstrap.taints:
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    _table(document, "settings", "kubernetes").update(
        {"cluster-name": cluster.name, "api-server": cluster.endpoint, "cluster-certificate": cluster.ca_bundle}
        | {SETTINGS[key]: _spelled(key, value) for key, value in sorted(bootstrap.kubelet.items())}
        | {"node-taints": taints}
    )
    _table(document, "settings", "kubernetes", "node-labels").update(sorted(bootstrap.labels.items()))
    if bootstrap.raid0:
        _table(document, "settings", "bootstrap-commands")["000-mount-instance-storage"] = _mount(bootstrap.image_name)
    return document


def _spelled(key: str, value: object) -> object:
    if key == "clusterDNS" and isinstance(value, list) and len(value) == 1:
        return value[0]
    return str(value) if key.startswith("imageGC") else value  # every release takes these as strings


def _table(document: Json, *path: str) -> Json:
    table = document
    for depth, key in enumerate(path, 1):
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise invalid(f"must give {'.'.join(path[:depth])} as a table")
    return table


def _mount(image_name: str) -> Json:
    release = re.search(r"-v([0-9]+)\.([0-9]+)\.", image_name)
    by_default = release and (int(release[1]), int(release[2])) >= _BINDS_BY_DEFAULT
    storage = ["apiclient", "ephemeral-storage"]
    bind = [*storage, "bind", *(() if by_default else ("--dirs", *_STORAGE_DIRS))]
    return {"commands": [[*storage, "init"], bind], "mode": "always", "essential": True}
