"""Builds NodeOverlay manifests."""

from tests.support.manifests import requirement


def node_overlay(name, where=None, **spec):
    """`where` gives one value for each label."""
    requirements = [requirement(key, value) for key, value in (where or {}).items()]
    return {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": name},
        "spec": {"requirements": requirements, **spec},
    }
