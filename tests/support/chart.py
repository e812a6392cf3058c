"""Runs Helm on the chart."""

import json
import os
import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
import yaml

from services.cli.stack import programs
from services.cli.stack.supervisor import Supervisor

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "chart"
NAMESPACE = "joiner"
GATES = "CapacityBuffer NodeOverlay NodeRepair PodDeletionCostManagement PredictionEnabled StaticCapacity"
EVERYTHING = {
    "featureGates": dict.fromkeys(GATES.split(), True),
    "ignoreDraRequests": False,
    "schedulerConfig": {
        "podTopologySpread": {
            "defaultConstraints": [{"maxSkew": 3, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
        }
    },
}

slow = pytest.mark.skipif(not os.environ.get("JOINER_SLOW_DEPLOY_TESTS"), reason="set JOINER_SLOW_DEPLOY_TESTS=1")


class HelmError(Exception):
    pass


@cache
def program(package):
    with tempfile.TemporaryDirectory() as logs, closing(Supervisor(Path(logs))) as supervisor:
        return programs.locate([package], supervisor)[package.programs[0]]


def helm(*words, values=None, kubeconfig=os.devnull):
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [program(programs.HELM), *words, "--namespace", NAMESPACE, *(["--values", "-"] if values else [])],
            input=json.dumps(values),
            env={"HOME": home, "KUBECONFIG": str(kubeconfig)},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def render(**values):
    """Without the Secrets and the CRDs unless asked, as they take a second."""
    text = helm("template", "joiner", CHART, values={"createSecrets": False, "installCrds": False} | values)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def of_kind(objects, *kinds):
    return {each["metadata"]["name"].removeprefix("joiner-"): each for each in objects if each["kind"] in kinds}


@cache
def user_roles():
    roles = of_kind(render(observerRole=True), "ClusterRole")
    return [roles[name] for name in ("observer", "viewer", "planner")]
