"""The hash of a pool's template, by which a claim is known to have drifted.

It is an interchange format. Karpenter computes the same number, so a cluster changes hands with no node replaced.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import xor

from shared.model import names
from shared.model.durations import NEVER, parse_nanoseconds
from shared.model.karpenter import NodePool, TemplateMetadata, TemplateSpec
from shared.model.taints import Taint

HASH_VERSION = "v3"

_FNV_OFFSET = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3

Member = int | None  # None is left out of its record


def pool_hash(pool: NodePool) -> str:
    template = pool.spec.template
    return str(_record("NodeClaimTemplate", ObjectMeta=_metadata(template.metadata), Spec=_spec(template.spec)))


def hash_annotations(pool: NodePool) -> dict[str, str]:
    """For the pool and its new claims. A value that Karpenter might not reproduce is never published as v3."""
    version = HASH_VERSION if hash_is_exact(pool) else f"{HASH_VERSION}-joiner"
    return {names.NODEPOOL_HASH: pool_hash(pool), names.NODEPOOL_HASH_VERSION: version}


def hash_is_exact(pool: NodePool) -> bool:
    """Karpenter's hash of a taint's `timeAdded` depends on its time zone, so ours leaves that field out."""
    spec = pool.spec.template.spec
    return all(taint.time_added is None for taint in (*(spec.taints or ()), *(spec.startup_taints or ())))


def _metadata(metadata: TemplateMetadata) -> Member:
    if metadata.labels is None and metadata.annotations is None:
        return None
    return _record("ObjectMeta", Labels=_map(metadata.labels), Annotations=_map(metadata.annotations))


def _spec(spec: TemplateSpec) -> int:
    ref, grace = spec.node_class_ref, spec.termination_grace_period
    return _record(
        "NodeClaimTemplateSpec",
        Taints=_taints(spec.taints),
        StartupTaints=_taints(spec.startup_taints),
        NodeClassRef=_text_record("NodeClassReference", Kind=ref.kind, Name=ref.name, Group=ref.group),
        TerminationGracePeriod=None if grace is None else _duration("Duration", grace, keep_zero=False),
        ExpireAfter=None if spec.expire_after == NEVER else _duration("NillableDuration", spec.expire_after),
    )


def _taints(taints: Sequence[Taint] | None) -> Member:
    if taints is None:
        return None
    return reduce(
        xor, (_text_record("Taint", Key=each.key, Value=each.value, Effect=each.effect) for each in taints), 0
    )


def _map(entries: Mapping[str, str] | None) -> Member:
    if entries is None:
        return None
    return _numbers(reduce(xor, (_numbers(_text(key), _text(value)) for key, value in entries.items()), 0))


def _duration(tag: str, text: str, keep_zero: bool = True) -> int:
    try:
        nanoseconds = parse_nanoseconds(text)
    except ValueError:
        return _text(text)  # such a pool fails validation, and Karpenter has no hash for it to match
    return _record(tag, Duration=_numbers(nanoseconds) if nanoseconds or keep_zero else None)


def _text_record(tag: str, **members: str) -> int:
    return _record(tag, **{name: _text(text) for name, text in members.items() if text})


def _record(tag: str, **members: Member) -> int:
    """The members' names and their order are part of the format."""
    result = _text(tag)
    for name, value in members.items():
        if value is not None:
            result = _numbers(result ^ _numbers(_text(name), value))
    return result


def _text(text: str) -> int:
    return _fnv1(text.encode())


def _numbers(*numbers: int) -> int:
    return _fnv1(struct.pack(f"<{len(numbers)}Q", *numbers))


def _fnv1(content: bytes) -> int:
    result = _FNV_OFFSET
    for byte in content:
        result = (result * _FNV_PRIME) % 2**64 ^ byte
    return result
