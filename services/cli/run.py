"""Runs one service in this process. The local stack starts this module directly, to keep typer out of the services."""

import importlib
import sys

SERVICES = ("watcher", "provisioner", "nodeclaim-lifecycle", "disruption", "termination", "cloud-gateway", "api")


def run_service(name: str) -> None:
    importlib.import_module(f"services.{name.replace('-', '_')}.main").main()


if __name__ == "__main__":
    run_service(sys.argv[1])
