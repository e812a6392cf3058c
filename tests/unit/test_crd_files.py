from pathlib import Path

import yaml

from shared.model.crds import crd_manifests

FOLDER = Path(__file__).parents[2] / "deploy" / "crds"


def test_the_files_are_current():
    on_disk = {path.stem: yaml.safe_load(path.read_text()) for path in FOLDER.glob("*.yaml")}
    generated = {crd["metadata"]["name"]: crd for crd in crd_manifests()}
    assert on_disk == generated, "run: python deploy/crds/generate.py"
