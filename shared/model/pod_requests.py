"""What a pod asks of its node, counted as kube-scheduler counts it."""

from shared.model.pod_spec import Container, PodSpec, PodStatus
from shared.model.quantities import Resources, parse_resources, peak, total


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def pod_requests(spec: PodSpec, status: PodStatus) -> Resources:
    statuses = {each.name: each for each in status.container_statuses + status.init_container_statuses}
    resize = status.condition("PodResizePending")
    resize_is_infeasible = resize is not None and resize.reason == "Infeasible"

    def asked(container: Container) -> Resources:
        # The API server fills missing requests from limits, but only on pods, not on templates.
        return parse_resources(container.resources.limits | container.resources.requests)

    def held(container: Container) -> Resources:
        actual = statuses.get(container.name)
        if not actual or not actual.resources:
            return asked(container)
        granted = [parse_resources(actual.resources.requests), parse_resources(actual.allocated_resources)]
        return peak(granted if resize_is_infeasible else [asked(container), *granted])

    sidecars: Resources = {}
    starting: list[Resources] = []
    for container in spec.init_containers:
        if is_sidecar(container):
            sidecars = total([sidecars, held(container)])
        else:
            starting.append(total([sidecars, asked(container)]))
    containers = peak([total([sidecars, *map(held, spec.containers)]), *starting])

    pod_level = {name: limit for name, limit in spec.resources.limits.items() if name not in containers}
    whole = containers | parse_resources(pod_level | spec.resources.requests)
    return {
        name: amount for name, amount in total([whole, parse_resources(spec.overhead), {"pods": 1}]).items() if amount
    }


def pod_limits(spec: PodSpec) -> Resources:
    """Of the containers that keep running, or else the pod's own. It is only reported, so it refuses no pod."""
    running = (*spec.containers, *filter(is_sidecar, spec.init_containers))
    try:
        return total(parse_resources(each.resources.limits) for each in running) | parse_resources(
            spec.resources.limits
        )
    except ValueError:
        return {}
