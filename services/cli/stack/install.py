"""Installs packages into the cache. Run as a child: `python -m services.cli.stack.install PACKAGE...`."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from services.cli.stack.programs import NATS, PACKAGES, Package, cache_dir, installed_marker

# Private lists need no root, and work where `apt-get update` never ran. The system's hooks are not ours to trigger.
APT_CONFIG = """
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}/cache";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


async def install_from_conda_forge(package: Package, prefix: Path, downloads: Path) -> None:
    spec = "{} >={}.{}".format(package.name, *package.oldest) if package.oldest else package.name
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def install_from_debian(package: Package, prefix: Path, downloads: Path) -> None:
    for folder in ("lists/partial", "cache/archives/partial"):
        (downloads / folder).mkdir(parents=True)
    config = downloads / "apt.conf"
    config.write_text(APT_CONFIG.format(folder=downloads))
    # One dead source fails the update but leaves the other lists good; the download is what counts.
    subprocess.run(["apt-get", "-q", "-c", config, "update"], check=False)
    subprocess.run(["apt-get", "-q", "-c", config, "download", package.name], cwd=downloads, check=True)
    subprocess.run(["dpkg", "-x", next(downloads.glob("*.deb")), prefix], check=True)
    (prefix / "bin").mkdir()
    for program in package.programs:
        next(prefix.glob(f"usr/*bin/{program}")).rename(prefix / "bin" / program)


async def install(package: Package) -> None:
    marker = installed_marker(package)
    if marker.exists():  # another start installed it while we waited for the lock
        return
    prefix, downloads = marker.parent, cache_dir() / f"{package.name}.downloads"
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        await install_from_conda_forge(package, prefix, downloads)
    except SolverError:
        if package is not NATS or not shutil.which("apt-get"):
            raise
        await asyncio.to_thread(install_from_debian, package, prefix, downloads)
    shutil.rmtree(downloads)
    marker.touch()


async def install_all(packages: list[Package]) -> list[str]:
    """Returns what went wrong. One failure does not waste the other downloads."""
    outcomes = await asyncio.gather(*map(install, packages), return_exceptions=True)
    return [
        f"{package.name}: {error}\nInstall {', '.join(package.programs)} on PATH, or try again."
        for package, error in zip(packages, outcomes, strict=True)
        if error
    ]


def main(names: list[str]) -> None:
    os.umask(0o022)  # another user may have to run these programs
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        lock = (cache_dir() / "install.lock").open("a")
    except OSError as error:
        sys.exit(f"Cannot write to {cache_dir()}: {error.strerror}. Set JOINER_CACHE_DIR to another folder.")
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if problems := asyncio.run(install_all([PACKAGES[name] for name in names])):
            sys.exit("\n".join(problems))


if __name__ == "__main__":
    main(sys.argv[1:])
