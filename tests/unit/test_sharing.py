"""Decoded objects share their strings, and stay what they were."""

import msgspec

from shared.model.cluster import Node
from shared.model.meta import canonical_json
from shared.model.pod_spec import ContainerPort
from shared.runtime.sharing import share_strings


def test_equal_labels_become_one_string():
    nodes = [msgspec.json.decode(b'{"metadata": {"labels": {"team": "payments"}}}', type=Node) for _ in range(2)]
    for each in nodes:
        share_strings(each)
    assert nodes[0].labels["team"] is nodes[1].labels["team"]


def test_an_encoding_does_not_depend_on_what_was_shared_before():
    for text in (b'{"hostPort": 80}', b'{"hostPort": 80, "protocol": "TCP"}', b'{"hostPort": 81}'):
        port = msgspec.json.decode(text, type=ContainerPort)
        before = canonical_json(port)
        share_strings(port)
        assert canonical_json(port) == before
