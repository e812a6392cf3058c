"""An API server in memory, for objects of any kind. A stored object is never changed in place."""

import re
import uuid
from collections import defaultdict
from datetime import timedelta
from urllib.parse import unquote

import msgspec

from shared.model.meta import timestamp
from shared.runtime.kube import Kube, KubeError
from tests.simulation import clock, pdbs
from tests.simulation.objects import key_of, node_of

PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+)(?=/))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")


class ApiServer:
    def __init__(self):
        self.objects = defaultdict(dict)  # by plural and key
        self.watchers = []  # each is called with the plural, the old object and the new one
        self.actor = ""  # the service whose request is being served, if any
        self.on_notice = lambda event: None
        self._version = 0

    def all(self, plural):
        return list(self.objects[plural].values())

    def get(self, plural, key):
        return self.objects[plural].get(key)

    def create(self, plural, body):
        if key_of(body) in self.objects[plural]:
            raise KubeError(409, "already exists")
        born = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": timestamp(clock.now())}
        return self._store(plural, None, merged(body, {"metadata": born}))

    def patch(self, plural, key, patch):
        old = self._existing(plural, key)
        for field in ("resourceVersion", "uid"):
            if patch.get("metadata", {}).get(field, old["metadata"][field]) != old["metadata"][field]:
                raise KubeError(409, "the object has been modified")
        if (new := merged(old, patch)) == old:
            return old
        meta = new["metadata"]
        if "deletionTimestamp" in meta and set(meta.get("finalizers", ())) - set(old["metadata"].get("finalizers", ())):
            raise KubeError(422, "no new finalizers can be added if the object is being deleted")
        if "deletionTimestamp" in meta and not meta.get("finalizers") and plural != "pods":
            self._remove(plural, old)
            return new
        if new.get("spec") != old.get("spec"):
            new = merged(new, {"metadata": {"generation": meta["generation"] + 1}})
        return self._store(plural, old, new)

    def delete(self, plural, key, grace_seconds=None):
        old = self._existing(plural, key)
        if plural != "pods" or not node_of(old) or old["status"]["phase"] == "Succeeded":
            grace_seconds = 0
        elif grace_seconds is None:
            grace_seconds = old["spec"].get("terminationGracePeriodSeconds", 30)
        if not (grace_seconds or old["metadata"].get("finalizers")):
            self._remove(plural, old)
        elif "deletionTimestamp" not in old["metadata"]:
            deadline = timestamp(clock.now() + timedelta(seconds=grace_seconds))
            self._store(plural, old, merged(old, {"metadata": {"deletionTimestamp": deadline}}))

    def serve(self, actor, method, path, body, query):
        self.actor = actor
        try:
            return msgspec.json.encode(self._route(method, path, msgspec.json.decode(msgspec.json.encode(body)), query))
        finally:
            self.actor = ""

    def _route(self, method, path, body, query):
        namespace, plural, name, subresource = (unquote(part or "") for part in PATH.fullmatch(path).groups())
        key = f"{namespace}/{name}" if namespace else name
        match method, subresource:
            case "GET", "" if name:
                return self._existing(plural, key)
            case "GET", "" if not (namespace or "labelSelector" in query):
                wanted = query.get("fieldSelector", "")
                found = [each for each in self.all(plural) if wanted in ("", f"spec.nodeName={node_of(each)}")]
                return {"metadata": {"resourceVersion": str(self._version)}, "items": found}
            case "POST", "" if plural == "events":
                return self.on_notice(body)
            case "POST", "":
                return self.create(plural, merged(body, {"metadata": {"namespace": namespace or None}}))
            case "POST", "eviction":
                if refusal := pdbs.refusal(self, self._meant(plural, key, body["deleteOptions"])):
                    raise refusal
                return self.delete(plural, key)
            case "PATCH", "":
                return self.patch(plural, key, {field: body[field] for field in body if field != "status"})
            case "PATCH", "status":
                return self.patch(plural, key, {field: body[field] for field in body if field != "spec"})
            case "DELETE", "":
                self._meant(plural, key, body)
                return self.delete(plural, key, body.get("gracePeriodSeconds"))
        raise NotImplementedError(f"{method} {path}")

    def _existing(self, plural, key):
        if key not in self.objects[plural]:
            raise KubeError(404, f"{plural} {key} not found")
        return self.objects[plural][key]

    def _meant(self, plural, key, options):
        found = self._existing(plural, key)
        if any(found["metadata"][field] != value for field, value in options.get("preconditions", {}).items()):
            raise KubeError(409, "precondition failed")
        return found

    def _store(self, plural, old, new):
        self._version += 1
        new = self.objects[plural][key_of(new)] = merged(new, {"metadata": {"resourceVersion": str(self._version)}})
        for watcher in self.watchers:
            watcher(plural, old, new)
        return new

    def _remove(self, plural, old):
        del self.objects[plural][key_of(old)]
        for watcher in self.watchers:
            watcher(plural, old, None)
        if plural != "pods":
            clock.later(1, self._collect_garbage)

    def _collect_garbage(self):
        everything = [(plural, each) for plural in list(self.objects) for each in self.all(plural)]
        alive = {each["metadata"]["uid"] for _, each in everything}
        for plural, each in everything:
            owners = [owner["uid"] for owner in each["metadata"].get("ownerReferences", ())]
            if owners and alive.isdisjoint(owners):
                self.delete(plural, key_of(each))


class LinkedKube(Kube):
    """The real client's methods, with the network swapped for a link."""

    def __init__(self, server, link):
        self._server, self._link = server, link

    async def request(self, method, path, body=None, *, query=None, **_):
        return await self._link.call(
            lambda: self._server.serve(self._link.name, method, path, body, query or {}),
            writes=method != "GET" and not path.endswith("/events"),
            silence=KubeError(0, f"{method} {path} got no answer"),
        )


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        else:
            result[field] = merged(result.get(field), value)
    return result
