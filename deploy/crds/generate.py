"""Rewrites the CRDs in this folder from the models: `python deploy/crds/generate.py`."""

from pathlib import Path

import yaml

from shared.model.crds import crd_manifests

HEADER = "# Generated from shared/model. To regenerate: python deploy/crds/generate.py\n"

if __name__ == "__main__":
    for crd in crd_manifests():
        path = Path(__file__).with_name(f"{crd['metadata']['name']}.yaml")
        path.write_text(HEADER + yaml.safe_dump(crd, sort_keys=False, width=120))
