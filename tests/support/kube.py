"""A small blocking Kubernetes client. Objects are plain dicts, and kinds are named as in manifests."""

import base64
import json
import ssl

import httpx

from tests.support.chart import user_roles


class KubeError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.request.method} {response.url.path}: {response.status_code} {response.text}")
        self.status = response.status_code


class Kube:
    """For a local stack's kubeconfig. `namespace` is ignored for kinds that have none."""

    def __init__(self, kubeconfig):
        config = json.loads(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.http = httpx.Client(
            base_url=cluster["server"],
            verify=ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()),
            headers={"Authorization": f"Bearer {user['token']}"},
            timeout=30,
            trust_env=False,
        )
        self._resources = {}

    def apply(self, *manifests):
        """Server-side apply. Returns the last object as stored."""
        stored = None
        for manifest in manifests:
            meta = manifest["metadata"]
            stored = self.request(
                "PATCH",
                self.path(manifest["kind"], meta["name"], meta.get("namespace", "default")),
                manifest,
                content_type="application/apply-patch+yaml",
                params={"fieldManager": "tests", "force": "true"},
            )
        return stored

    def get(self, kind, name, namespace="default"):
        """None if there is no such object."""
        return self._unless_missing("GET", self.path(kind, name, namespace))

    def list(self, kind, namespace=None, labels="", fields=""):
        """In all namespaces unless one is named. The selectors are strings, such as "app=web"."""
        params = {"labelSelector": labels, "fieldSelector": fields}
        return self.request("GET", self.path(kind, None, namespace), params=params)["items"]

    def names(self, kind, **filters):
        return {item["metadata"]["name"] for item in self.list(kind, **filters)}

    def patch(self, kind, name, changes, namespace="default", subresource=None):
        """A JSON merge patch: None removes a field, and a list replaces the whole list."""
        path = self.path(kind, name, namespace) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, changes, content_type="application/merge-patch+json")

    def delete(self, kind, name, namespace="default", grace_seconds=None):
        """Does not wait, and does not mind if the object is gone already."""
        options = {"gracePeriodSeconds": grace_seconds, "propagationPolicy": "Background"}
        self._unless_missing("DELETE", self.path(kind, name, namespace), options)

    def scale(self, deployment, replicas, namespace="default"):
        self.patch("Deployment", deployment, {"spec": {"replicas": replicas}}, namespace)

    def token_with(self, account, *roles):
        """Of a new ServiceAccount that has these ClusterRoles of the chart."""
        self.apply(*user_roles())
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}})
        for role in roles:
            binding = {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": f"{account}-{role}"},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "default"}],
            }
            self.apply(binding)
        return self.request("POST", self.path("ServiceAccount", account, "default") + "/token", {})["status"]["token"]

    def running_pods(self, **filters):
        pods = self.list("Pod", fields="status.phase=Running", **filters)
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def request(self, method, path, body=None, content_type="application/json", params=None):
        content = None if body is None else json.dumps(body)
        response = self.http.request(
            method, path, content=content, params=params, headers={"Content-Type": content_type}
        )
        if response.is_error:
            raise KubeError(response)
        return response.json()

    def path(self, kind, name=None, namespace=None):
        if kind not in self._resources:
            self._discover()
        root, resource = self._resources[kind]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def close(self):
        self.http.close()

    def _unless_missing(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except KubeError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
            return None

    def _discover(self):
        groups = self.request("GET", "/apis")["groups"]
        versions = (each for group in groups for each in group["versions"])  # the preferred one comes first
        for root in ["/api/v1", *(f"/apis/{each['groupVersion']}" for each in versions)]:
            for resource in self.request("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources.setdefault(resource["kind"], (root, resource))


def kubeconfig_with(token, like, path):
    config = json.loads(like.read_text())
    config["users"][0]["user"] = {"token": token}
    path.write_text(json.dumps(config))
    return path


def condition(obj, kind):
    """The status of one of an object's conditions: "True", "False", "Unknown", or None if it has none such."""
    return next((c["status"] for c in obj.get("status", {}).get("conditions") or [] if c["type"] == kind), None)
