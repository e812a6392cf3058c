"""SCHEDULER_CONFIG: the part of kube-scheduler's configuration that planning has to mirror."""

from typing import Annotated

import msgspec
import yaml

from shared.model.label_rules import check_key
from shared.model.meta import KubeValue
from shared.model.pod_spec import SpreadConstraint

_Positive = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
MAX_CONFIG_CHARACTERS = 16_384  # keeps nesting within what the parser can bear


class _Constraint(SpreadConstraint, frozen=True, forbid_unknown_fields=True):
    max_skew: _Positive
    min_domains: _Positive = 1


class _Spread(KubeValue, frozen=True, forbid_unknown_fields=True):
    default_constraints: tuple[_Constraint, ...] | None = None


class _Config(KubeValue, frozen=True, forbid_unknown_fields=True):
    pod_topology_spread: _Spread | None = None


def parse_default_spread(config: str) -> tuple[SpreadConstraint, ...]:
    """The default constraints in YAML or JSON text, which may be empty. Raises `ValueError` with the cause."""
    if len(config) > MAX_CONFIG_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {MAX_CONFIG_CHARACTERS:,} characters")
    try:
        parsed = yaml.safe_load(config)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"it is neither YAML nor JSON: {' '.join(str(error).split())}") from error
    spread = msgspec.convert({} if parsed is None else parsed, _Config).pod_topology_spread

    constraints: dict[tuple[str, str], SpreadConstraint] = {}
    for index, each in enumerate(spread.default_constraints or () if spread else ()):
        path = f"podTopologySpread.defaultConstraints[{index}]"
        try:
            check_key(each.topology_key)
        except ValueError as error:
            raise ValueError(f"{path}.topologyKey: {error}") from error
        if each.label_selector is not None or each.match_label_keys:
            field = "matchLabelKeys" if each.match_label_keys else "labelSelector"
            raise ValueError(
                f"{path}.{field}: it must not be set, since each pod's Services and owner give the selector"
            )
        if (pair := (each.topology_key, each.when_unsatisfiable)) in constraints:
            raise ValueError(f"{path}: {each.topology_key} with {each.when_unsatisfiable} is given twice")
        constraints[pair] = SpreadConstraint(**msgspec.structs.asdict(each))
    return tuple(constraints.values())
