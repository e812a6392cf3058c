"""Catalogs that come from files: the bundled EC2 one, and KWOK's instance-types JSON."""

from pathlib import Path

from shared.catalogs.ec2 import ec2_catalog
from shared.catalogs.kwok import kwok_catalog
from shared.model.catalog import Catalog

__all__ = ["CatalogError", "load_catalog"]

MAX_CATALOG_BYTES = 256 * 2**20


class CatalogError(Exception):
    """A catalog file cannot be used. The message names the file and the cause."""


def load_catalog(path: Path | None) -> Catalog:
    """The catalog in a KWOK instance-types file or, without a path, the bundled EC2 one."""
    if path is None:
        return ec2_catalog()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CATALOG_BYTES + 1)
        if len(content) > MAX_CATALOG_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_CATALOG_BYTES // 2**20} MiB")
        return kwok_catalog(content)
    except OSError as error:
        raise CatalogError(f"cannot read the catalog {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise CatalogError(f"{path} is not a usable KWOK instance-types file: {error}") from error
