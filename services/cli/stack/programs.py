"""Where the stack's programs are: on PATH if a usable set is there, else in the cache."""

import logging
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from services.cli.stack.errors import StackError
from services.cli.stack.process import Command, python_module, run_as
from services.cli.stack.supervisor import Supervisor

log = logging.getLogger(__name__)

INSTALL_TIMEOUT_S = 1800.0
VERSION_TIMEOUT_S = 20.0


@dataclass(frozen=True)
class Package:
    name: str  # on conda-forge
    programs: tuple[str, ...]  # which must come from one folder; the first is asked for its version
    oldest: tuple[int, int] | None


KUBERNETES = Package("kubernetes-server", ("kube-apiserver", "kube-scheduler", "kube-controller-manager"), (1, 30))
KUBECTL = Package("kubernetes-client", ("kubectl",), None)  # never run by us: it would read the ambient kubeconfig
ETCD = Package("etcd", ("etcd",), (3, 4))
POSTGRES = Package("postgresql", ("postgres", "initdb"), (14, 0))
NATS = Package("nats-server", ("nats-server",), (2, 9))
# Only the tests of the deployment files run these.
HELM = Package("kubernetes-helm", ("helm",), None)
COMPOSE = Package("docker-compose", ("docker-compose",), None)
PACKAGES = {package.name: package for package in (KUBERNETES, KUBECTL, ETCD, POSTGRES, NATS, HELM, COMPOSE)}


def cache_dir() -> Path:
    if chosen := os.environ.get("JOINER_CACHE_DIR"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        return Path("/var/cache/joiner")  # root's home is closed to the user that runs PostgreSQL
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "joiner"


def installed_marker(package: Package) -> Path:
    return cache_dir() / package.name / ".installed"


def postgres_user() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root. None stands for the current user."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        raise StackError("PostgreSQL cannot run as root, and there is no user 'nobody' to run it as.") from None


def locate(packages: Sequence[Package], supervisor: Supervisor) -> dict[str, Path]:
    """The path of every program in these packages, by name. Installs what is missing."""
    folders = {package: find_on_path(package) for package in packages}
    if missing := [p.name for p, folder in folders.items() if not folder and not installed_marker(p).exists()]:
        log.info("Installing %s into %s (first time only)", ", ".join(missing), cache_dir())
        command = Command(python_module("services.cli.stack.install", *missing), env=os.environ)
        supervisor.run("install", command, failure="Could not install the programs", timeout_s=INSTALL_TIMEOUT_S)
    return {
        program: (folder or _find_in_cache(package)) / program
        for package, folder in folders.items()
        for program in package.programs
    }


def find_on_path(package: Package) -> Path | None:
    for entry in os.get_exec_path():
        if Path(entry).is_absolute() and (found := shutil.which(package.programs[0], path=entry)):
            # A lone link may lead to the folder that holds the whole set.
            for folder in dict.fromkeys([Path(entry), Path(found).resolve().parent]):
                if _is_usable(package, folder):
                    return folder
    return None


def _find_in_cache(package: Package) -> Path:
    folder = cache_dir() / package.name / "bin"
    if not _is_usable(package, folder):
        user = _user_for(package)
        advice = f"set JOINER_CACHE_DIR to a folder that the user '{user.pw_name}' can read, or " if user else ""
        raise StackError(f"Cannot run {folder / package.programs[0]}: {advice}delete {folder.parent} to install anew.")
    return folder


def _user_for(package: Package) -> pwd.struct_passwd | None:
    return postgres_user() if package is POSTGRES else None


def _is_usable(package: Package, folder: Path) -> bool:
    if not all(os.access(folder / program, os.X_OK) for program in package.programs):
        return False
    if package.oldest is None:
        return True
    try:
        answer = subprocess.check_output(
            [folder / package.programs[0], "--version"],
            env={},
            cwd="/",
            stderr=subprocess.DEVNULL,
            timeout=VERSION_TIMEOUT_S,
            start_new_session=True,  # Ctrl-C must not make a good program look broken
            **run_as(_user_for(package)),
        )
    except (OSError, subprocess.SubprocessError):
        return False
    version = re.search(rb"(\d+)\.(\d+)", answer)
    return version is not None and (int(version[1]), int(version[2])) >= package.oldest
