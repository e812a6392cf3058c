"""The kinds that are watched only behind a gate. Their CRDs may be missing."""

from shared.capacity.predictions import prediction_kinds
from shared.model.buffers import BUFFER_KINDS, CapacityBuffer, StoredTemplate
from shared.model.dra import DRA_KINDS
from shared.model.meta import KubeObject
from shared.model.overlays import NodeOverlay
from shared.model.vpa import VerticalPodAutoscaler
from shared.runtime.facts import overlay_kinds
from shared.runtime.settings import Settings

ADD_ONS: tuple[type[KubeObject], ...] = (NodeOverlay, CapacityBuffer, StoredTemplate, VerticalPodAutoscaler, *DRA_KINDS)


def feature_kinds(settings: Settings) -> tuple[type[KubeObject], ...]:
    """What the features that are on read, which is not only add-ons."""
    return (
        *(BUFFER_KINDS if settings.feature_gates.capacity_buffer else ()),
        *prediction_kinds(settings),
        *(() if settings.ignore_dra_requests else DRA_KINDS),
        *overlay_kinds(settings.feature_gates),
    )
