"""A MIME archive for nodeadm and cloud-init. Our NodeConfig comes last, so it wins where both set a field."""

import email
import email.errors
import email.policy
import json
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import yaml

from services.cloud_gateway.aws.classes.user_data.bootstrap import Bootstrap, invalid
from shared.model.meta import Json, content_hash

_NODE_CONFIG = "application/node.eks.aws"
_HARMLESS = (email.errors.CloseBoundaryNotFoundDefect, email.errors.MissingHeaderBodySeparatorDefect)  # lose no text
_UNFOLDED = email.policy.compat32.clone(mangle_from_=False, max_line_length=None)


def render(bootstrap: Bootstrap) -> bytes:
    # As JSON, since PyYAML leaves bare what nodeadm reads as a boolean or a number, such as `y` and `1e3`.
    ours = _verbatim(_NODE_CONFIG, json.dumps(_node_config(bootstrap), sort_keys=True) + "\n")
    try:
        parts = [*_users_parts(bootstrap.users_text), ours]
        content = b"".join(part.as_bytes(policy=_UNFOLDED) for part in parts)
    except (email.errors.MessageError, ValueError, LookupError, RecursionError) as error:  # these may quote the text
        raise invalid(f"is not a valid MIME archive ({type(error).__name__})") from None
    boundary = content_hash(content) if b"--//" in content else "//"  # no line of the user's may end its part
    return MIMEMultipart(boundary=boundary, _subparts=parts).as_bytes(policy=_UNFOLDED)


def _node_config(bootstrap: Bootstrap) -> Json:
    cluster = bootstrap.cluster
    taints = [{"key": each.key, "value": each.value, "effect": each.effect} for each in bootstrap.taints]
    labels = ",".join(f"{key}={value}" for key, value in sorted(bootstrap.labels.items()))
    spec: Json = {
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.ca_bundle,
            "cidr": cluster.service_cidr,
        },
        "kubelet": {"config": bootstrap.kubelet | {"registerWithTaints": taints}, "flags": [f"--node-labels={labels}"]},
    }
    if bootstrap.raid0:
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    return {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}


def _users_parts(text: str) -> list[Message]:
    start = text.lstrip()
    if not start:
        return []
    if start.lower().startswith(("mime-version:", "content-type:")):
        return _unpacked(start)
    if start.startswith("#cloud-config"):
        return [_for_cloud_init("cloud-config", text)]
    if not start.startswith("#!") and _is_node_config(text):
        return [_verbatim(_NODE_CONFIG, text)]
    return [_for_cloud_init("x-shellscript", text)]


def _unpacked(archive: str) -> list[Message]:
    parts = list(email.message_from_bytes(archive.encode()).walk())
    for defect in (each for part in parts for each in part.defects if not isinstance(each, _HARMLESS)):
        raise invalid(f"is not a valid MIME archive ({type(defect).__name__})")
    return [part for part in parts if not part.is_multipart()]


def _is_node_config(text: str) -> bool:
    try:  # composing expands no alias and builds no object
        return isinstance(next(yaml.compose_all(text, yaml.SafeLoader), None), yaml.MappingNode)
    except (yaml.YAMLError, RecursionError) as error:
        if not text.lstrip("-\n ").startswith(("apiVersion:", "kind:")):
            return False
        mark = getattr(error, "problem_mark", None)  # the error's own text quotes the line
        raise invalid("is not valid YAML" + (f" (at line {mark.line + 1})" if mark else "")) from None


def _for_cloud_init(subtype: str, text: str) -> Message:
    """Only base64 gets other characters, and carriage returns, through MIME and cloud-init unchanged."""
    if text.isascii() and "\r" not in text:
        return _verbatim(f'text/{subtype}; charset="us-ascii"', text)
    return MIMEText(text, subtype, "utf-8")


def _verbatim(content_type: str, text: str) -> Message:
    part = Message()
    part["Content-Type"] = content_type
    part.set_payload(text.encode())
    return part
