"""The controllers that make pods, and how many each wants."""

from typing import Annotated

import msgspec

from shared.model.meta import KubeObject, KubeValue, ObjectMeta, Status
from shared.model.pod_spec import PodTemplate

Count = Annotated[int, msgspec.Meta(ge=0)]


class ClaimTemplate(KubeValue, frozen=True):
    metadata: ObjectMeta = ObjectMeta()


class ReplicatedSpec(KubeValue, frozen=True):
    template: PodTemplate
    replicas: Count = 1
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class Replicated(KubeObject, frozen=True):
    """A Deployment, ReplicaSet, StatefulSet or ReplicationController."""

    spec: ReplicatedSpec

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def wanted(self) -> int:
        return self.spec.replicas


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
