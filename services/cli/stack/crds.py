"""Creates the CRDs that a cluster lacks. Run as a child, with KUBECONFIG set: `python -m services.cli.stack.crds`."""

import os
import sys
import time
from http import HTTPStatus

from kubernetes import client, config
from shared.model.crds import crd_manifests


def main() -> None:
    api = client.ApiextensionsV1Api(config.new_client_from_config(os.environ["KUBECONFIG"], persist_config=False))
    for manifest in crd_manifests():
        try:
            api.create_custom_resource_definition(manifest, _request_timeout=10)
        except client.ApiException as error:
            if error.status != HTTPStatus.CONFLICT:
                sys.exit(str(error))
    for manifest in crd_manifests():
        while not any(
            c.type == "Established" and c.status == "True"
            for c in api.read_custom_resource_definition(manifest["metadata"]["name"]).status.conditions or []
        ):
            time.sleep(0.1)


if __name__ == "__main__":
    main()
