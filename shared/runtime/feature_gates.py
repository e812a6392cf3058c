"""Karpenter's feature gates, with its names and defaults."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_pascal
from pydantic_settings import NoDecode


class FeatureGates(BaseModel):
    # Unknown gates are ignored, as Karpenter does: its charts still pass some that it has retired.
    model_config = ConfigDict(alias_generator=to_pascal, validate_by_name=True, frozen=True)

    reserved_capacity: bool = True
    spot_to_spot_consolidation: bool = False
    node_repair: bool = False
    node_overlay: bool = False
    static_capacity: bool = False
    capacity_buffer: bool = False
    prediction_enabled: bool = False
    pod_deletion_cost_management: bool = False
    terminate_first_drift: bool = True  # off in Karpenter, where a static pool at its limit is never rolled
    terminate_first_repair: bool = False


def split_gates(text: object) -> object:
    """Reads `Name=true,Other=false`."""
    if not isinstance(text, str):
        return text
    entries = (each.partition("=") for each in text.split(",") if each.strip())
    return {name.strip(): value.strip() for name, _, value in entries}


def _supported(gates: FeatureGates) -> FeatureGates:
    if not gates.reserved_capacity:
        raise ValueError("ReservedCapacity=false is not supported: leave `reserved` out of a pool's capacity types")
    return gates


FeatureGateSetting = Annotated[FeatureGates, NoDecode, BeforeValidator(split_gates), AfterValidator(_supported)]
