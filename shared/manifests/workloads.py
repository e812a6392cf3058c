"""The controllers that make pods, and how many each wants; also what only manifests need to say about a pod."""

from typing import Annotated

import msgspec

from shared.model import pod_spec
from shared.model.meta import KubeObject, KubeValue, Labels, Status
from shared.model.selectors import LabelSelector
from shared.model.storage import PersistentVolumeClaim

Count = Annotated[int, msgspec.Meta(ge=0)]


class EphemeralVolumeSource(pod_spec.EphemeralVolumeSource, frozen=True):
    volume_claim_template: PersistentVolumeClaim = PersistentVolumeClaim()


class Volume(pod_spec.Volume, frozen=True):
    ephemeral: EphemeralVolumeSource | None = None


class PodSpec(pod_spec.PodSpec, frozen=True):
    volumes: tuple[Volume, ...] = ()


class PodTemplate(pod_spec.PodTemplate, frozen=True):
    spec: PodSpec = PodSpec()


class Pod(pod_spec.Pod, frozen=True):
    spec: PodSpec = PodSpec()


class PriorityClass(KubeObject, frozen=True):
    value: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    global_default: bool = False


class ReplicatedSpec(KubeValue, frozen=True):
    template: PodTemplate
    replicas: Count | msgspec.UnsetType = msgspec.UNSET  # then an edit leaves the number as it is


class Replicated(KubeObject, frozen=True):
    spec: ReplicatedSpec

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def wanted(self) -> int:
        return 1 if self.spec.replicas is msgspec.UNSET else self.spec.replicas


class ControllerSpec(ReplicatedSpec, frozen=True):
    selector: Labels = {}


class ReplicationController(Replicated, frozen=True):
    spec: ControllerSpec


class SetSpec(ReplicatedSpec, frozen=True):
    selector: LabelSelector | None = None


class ReplicaSet(Replicated, frozen=True):
    spec: SetSpec


class Deployment(Replicated, frozen=True):
    spec: SetSpec


class Ordinals(KubeValue, frozen=True):
    start: Count = 0


class StatefulSetSpec(SetSpec, frozen=True):
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()
    ordinals: Ordinals = Ordinals()


class StatefulSet(Replicated, frozen=True):
    spec: StatefulSetSpec


class JobSpec(KubeValue, frozen=True):
    template: PodTemplate
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False

    def running_at_once(self, succeeded: int = 0) -> int:
        if self.suspend:
            return 0
        if self.completions is None:
            return 0 if succeeded else self.parallelism  # after one success, such a Job starts no more pods
        return max(0, min(self.parallelism, self.completions - succeeded))


class JobStatus(Status, frozen=True):
    succeeded: Count = 0


class Job(KubeObject, frozen=True):
    spec: JobSpec
    status: JobStatus = JobStatus()

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def wanted(self) -> int:
        over = self.status.is_true("Complete") or self.status.is_true("Failed")
        return 0 if over else self.spec.running_at_once(self.status.succeeded)


class JobTemplate(KubeValue, frozen=True):
    spec: JobSpec


class CronJobSpec(KubeValue, frozen=True):
    job_template: JobTemplate
    suspend: bool = False


class CronJob(KubeObject, frozen=True):
    """Counts as one run."""

    spec: CronJobSpec

    @property
    def template(self) -> PodTemplate:
        return self.spec.job_template.spec.template

    @property
    def wanted(self) -> int:
        return 0 if self.spec.suspend else self.spec.job_template.spec.running_at_once()


Workload = Replicated | Job | CronJob
