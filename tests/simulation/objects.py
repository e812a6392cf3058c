"""Readers of raw objects. The world and its checks use these, so that they share no mistake with the product."""

from shared.model import names


def name_of(found):
    return found["metadata"]["name"]


def uid_of(found):
    return found["metadata"]["uid"]


def key_of(found):
    namespace = found["metadata"].get("namespace")
    return f"{namespace}/{name_of(found)}" if namespace else name_of(found)


def labels_of(found):
    return found["metadata"].get("labels", {})


def annotations_of(found):
    return found["metadata"].get("annotations", {})


def app_of(pod):
    return labels_of(pod).get("app")


def pool_of(found):
    return labels_of(found).get(names.NODEPOOL)


def node_of(pod):
    return pod.get("spec", {}).get("nodeName", "")


def taints_of(node):
    return node["spec"].get("taints", ())


def controller_of(found):
    return next((each for each in found["metadata"].get("ownerReferences", ()) if each.get("controller")), {})


def is_deleting(found):
    return "deletionTimestamp" in found["metadata"]


def is_true(found, condition):
    conditions = found.get("status", {}).get("conditions", ())
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def is_active(pod):
    return not is_deleting(pod) and pod["status"]["phase"] != "Succeeded"


def is_serving(pod):
    return not is_deleting(pod) and is_true(pod, "Ready")


def is_daemon(pod):
    return controller_of(pod).get("kind") == "DaemonSet"


def selects(selector, found):
    return selector["matchLabels"].items() <= labels_of(found).items()
