"""The bundled EC2 catalog. NOTICE credits its source. Spot prices are made up, and every type is in every zone."""

import csv
import zlib
from functools import cache
from importlib.resources import files

from shared.catalogs.kwok import kwok_labels
from shared.model import names
from shared.model.catalog import Catalog, InstanceType, Offering
from shared.model.meta import Labels

REGION = "us-east-1"
ZONES = tuple(REGION + letter for letter in "abc")

_MIB, _GIB = 2**20, 2**30
_LABEL_COLUMNS = {
    "family": "family",
    "category": "category",
    "generation": "generation",
    "size": "size",
    "cpu": "vcpu",
    "memory": "memory_mib",
}
_GPU_LABEL_COLUMNS = {"gpu-name": "gpu_name", "gpu-manufacturer": "gpu_manufacturer", "gpu-count": "gpu_count"}

Row = dict[str, str]


@cache
def ec2_catalog() -> Catalog:
    lines = (files(__package__) / "ec2-us-east-1.csv").read_text(encoding="utf-8").splitlines()
    return Catalog(tuple(map(_instance_type, csv.DictReader(lines))))


def _instance_type(row: Row) -> InstanceType:
    unreserved = {"pods": int(row["max_pods"])}
    if gpus := int(row["gpu_count"]):
        unreserved[f"{row['gpu_manufacturer']}.com/gpu"] = gpus
    capacity = {"cpu": int(row["vcpu"]) * 1000, "memory": _usable_mib(row) * _MIB, "ephemeral-storage": 20 * _GIB}
    allocatable = {
        "cpu": int(row["allocatable_cpu_m"]),
        "memory": int(row["allocatable_memory_mib"]) * _MIB,
        "ephemeral-storage": 17 * _GIB,
    }
    return InstanceType(
        name=row["name"],
        labels=_labels(row) | kwok_labels(row["name"], capacity),
        capacity=capacity | unreserved,
        allocatable=allocatable | unreserved,
        offerings=_offerings(row["name"], float(row["on_demand_usd_per_hour"])),
    )


def _usable_mib(row: Row) -> int:
    """What the kernel sees: Graviton keeps 64 MiB, and the hypervisor about 7.5% of the rest."""
    mib = int(row["memory_mib"]) - (64 if row["arch"] == "arm64" else 0)
    return mib * 925 // 1000


def _labels(row: Row) -> Labels:
    columns = _LABEL_COLUMNS | _GPU_LABEL_COLUMNS if row["gpu_name"] else _LABEL_COLUMNS
    described = {f"karpenter.k8s.aws/instance-{suffix}": row[column] for suffix, column in columns.items()}
    flex = {"karpenter.k8s.aws/instance-capability-flex": "true" if "-flex" in row["family"] else "false"}
    return {names.ARCH: row["arch"], names.OS: "linux", names.REGION: REGION} | described | flex


def _offerings(name: str, usd_per_hour: float) -> tuple[Offering, ...]:
    on_demand = (Offering(zone, names.ON_DEMAND, usd_per_hour) for zone in ZONES)
    spot = (Offering(zone, names.SPOT, round(usd_per_hour * _made_up_spot_share(name, zone), 6)) for zone in ZONES)
    return (*on_demand, *spot)


def _made_up_spot_share(name: str, zone: str) -> float:
    """Between 35% and 45% of the on-demand price, and the same on every run."""
    return (350 + zlib.crc32(f"{name}/{zone}".encode()) % 101) / 1000
