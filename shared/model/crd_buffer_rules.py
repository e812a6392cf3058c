"""What admission asks of a CapacityBuffer."""

from shared.model.crd_rules import condition_rules
from shared.model.crd_schema import Check, Rules

_INT32 = {"format": "int32"}
_COUNT = _INT32 | {"minimum": 0}
_NAMED = {"name": Rules("Its name, in the buffer's namespace.", {"minLength": 1})}

_SPEC = Rules(
    "The shape of the pods, and how many.",
    checks=(
        Check(
            "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)",
            "a podTemplateRef needs replicas or limits",
        ),
        Check(
            "!has(self.podTemplateRef) || !has(self.scalableRef)", "podTemplateRef and scalableRef exclude each other"
        ),
    ),
    fields={
        "provisioningStrategy": Rules("Every value keeps running nodes."),
        "podTemplateRef": Rules("The PodTemplate that gives the shape.", fields=_NAMED),
        "scalableRef": Rules(
            "The workload whose template gives the shape.",
            fields={
                "kind": Rules("Deployment, StatefulSet or ReplicaSet.", {"minLength": 1}),
                "apiGroup": Rules("Unset: apps."),
                **_NAMED,
            },
        ),
        "replicas": Rules("How many pods to keep room for.", _COUNT),
        "percentage": Rules("The same, as a share of the workload's replicas. The larger of the two holds.", _COUNT),
        "limits": Rules("The most that the pods may request together. Alone, it is filled."),
    },
)

CAPACITY_BUFFER = Rules(
    "A CapacityBuffer keeps room for pods that do not exist yet.",
    fields={
        "metadata": Rules(),
        "spec": _SPEC,
        "status": Rules(
            "What came of it.",
            fields={
                "conditions": condition_rules(
                    {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
                ),
                "replicas": Rules("How many pods it stands for.", _INT32),
                "podTemplateRef": Rules("The PodTemplate that was found.", fields=_NAMED),
                "podTemplateGeneration": Rules("That template's generation.", {"format": "int64"}),
                "provisioningStrategy": Rules("As in the spec."),
            },
        ),
    },
)
