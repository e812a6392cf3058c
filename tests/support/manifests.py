"""Builders of manifests. Further keyword arguments go into the spec under their Kubernetes names."""


def node_class(name="default", **spec):
    return {
        "apiVersion": "karpenter.kwok.sh/v1alpha1",
        "kind": "KWOKNodeClass",
        "metadata": {"name": name},
        "spec": spec,
    }


def requirement(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(
    name="default",
    *,
    node_class="default",
    requirements=None,
    consolidate_after="1s",
    budget="100%",
    labels=None,
    template=None,
    **spec,
):
    """On-demand unless `requirements` says otherwise. `template` adds to the claim's spec: taints, expireAfter..."""
    if requirements is None:
        requirements = [requirement("karpenter.sh/capacity-type", "on-demand")]
    claim = {
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": node_class},
        "requirements": requirements,
        **(template or {}),
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {
            "template": {"metadata": {"labels": labels or {}}, "spec": claim},
            "disruption": {"consolidateAfter": consolidate_after, "budgets": [{"nodes": budget}]},
            **spec,
        },
    }


def pod(name, *, namespace="default", **template):
    """Takes cpu, memory, labels, annotations, and fields of a pod's spec. It is labelled app=NAME."""
    body = _pod_template(name, **template)
    metadata = {"name": name, "namespace": namespace, **body["metadata"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": body["spec"]}


def deployment(name, replicas=1, *, namespace="default", **template):
    """Takes what `pod` takes."""
    return _workload("Deployment", name, namespace, template, replicas=replicas)


def daemon_set(name, *, namespace="default", cpu="100m", memory="64Mi", **template):
    return _workload("DaemonSet", name, namespace, {"cpu": cpu, "memory": memory, **template})


def disruption_budget(app, *, namespace="default", **spec):
    """For example `disruption_budget("web", maxUnavailable=0)`."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def pod_template(name, *, namespace="default", **template):
    """Takes what `pod` takes."""
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": metadata,
        "template": _pod_template(name, **template),
    }


def capacity_buffer(name, *, namespace="default", **spec):
    """Of the PodTemplate of the same name, unless it has a `scalableRef`."""
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec if "scalableRef" in spec else {"podTemplateRef": {"name": name}, **spec},
    }


def vpa(name, kind="Deployment", *, target=None, **spec):
    """For the workload of the same name. `target` is the recommendation for its container."""
    recommended = [{"containerName": "main", "target": target}] if target else []
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": kind, "name": name}, **spec},
        "status": {"recommendation": {"containerRecommendations": recommended}},
    }


def _workload(kind, name, namespace, template, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": _pod_template(name, **template), **spec},
    }


def _pod_template(app, *, cpu="1", memory="1Gi", labels=None, annotations=None, **spec):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {
        "metadata": {"labels": {"app": app, **(labels or {})}, "annotations": annotations or {}},
        "spec": {"containers": [container], **spec},
    }
