"""Files, folders and standard input become plain documents."""

import json
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

MAX_INPUT_BYTES = 512 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 5_000_000  # in one file: what its YAML aliases add once they are expanded

_STDIN = Path("-")
_SUFFIXES = (".yaml", ".yml", ".json")


class InputError(Exception):
    """The message names the file and the cause."""


class _TooLargeError(Exception):
    """It would be, once loaded."""


@dataclass(frozen=True)
class Document:
    source: str
    content: Any
    asked_for: bool  # its file was named, not just found in a folder


class _Loader(yaml.CSafeLoader):
    """Kubernetes reads a date, and a lone `=`, as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _refuse_tag(_: _Loader, node: yaml.Node) -> None:
    """An unquoted password that starts with `!` reads as a tag."""
    raise yaml.MarkedYAMLError(problem="found an unknown tag", problem_mark=node.start_mark)


_Loader.add_constructor(None, _refuse_tag)


def read_documents(paths: Sequence[Path]) -> Iterator[Document]:
    bytes_left = MAX_INPUT_BYTES
    for path in paths:
        for file in _files(path):
            source = "standard input" if file == _STDIN else str(file)
            try:
                content = _read(file, bytes_left)
            except OSError as error:
                raise InputError(f"cannot read {source}: {error.strerror}") from error
            except ValueError as error:
                raise InputError(f"{source}: {error}") from error
            bytes_left -= len(content)
            parsed = parse(source, content, MAX_ALIASED_VALUES, only_json=file.suffix.lower() == ".json")
            yield from (Document(source, each, file == path) for each in parsed)


def parse(source: str, content: bytes, most_aliased: int, *, only_json: bool = False) -> list[Any]:
    """An error gives the place, but never quotes the text there, which may be a secret."""
    try:
        return [each for each in _parse(content, most_aliased, only_json=only_json) if each is not None]
    except (_TooLargeError, json.JSONDecodeError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
    except UnicodeError:
        cause = "it is not UTF-8 text"
    except (ValueError, LookupError, TypeError):
        cause = "a number is too long, or a value does not suit its YAML tag"
    raise InputError(f"{source}: {cause}")


def _files(path: Path) -> list[Path]:
    if path == _STDIN or not path.is_dir():
        return [path]
    found = sorted(
        each
        for each in path.rglob("*")
        if each.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in each.relative_to(path).parts)
        and each.is_file()
    )
    if not found:
        raise InputError(f"{path} holds no {', '.join(_SUFFIXES)} file")
    return found


def _read(file: Path, most_bytes: int) -> bytes:
    if file == _STDIN:
        content = sys.stdin.buffer.read(most_bytes + 1)
    else:
        with file.open("rb") as opened:
            content = opened.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ValueError(f"the input is larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB")
    return content


def _parse(content: bytes, most_aliased: int, *, only_json: bool) -> list[Any]:
    try:
        return [json.loads(content)]  # many times faster than reading the same text as YAML
    except ValueError:
        if only_json:
            raise
    content = content.replace(b"\n" + BOM_UTF8, b"\n")  # joined files keep their marks, which kubectl accepts
    _check_extent(content, most_aliased)
    return list(yaml.load_all(content, _Loader))


def _check_extent(content: bytes, most_aliased: int) -> None:
    """Deep nesting would overflow the loader's stack, and a few lines of aliases can stand for billions of values."""
    values = aliased = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = most_aliased + 1  # until it ends: what contains itself is endless
            if len(opened) > MAX_DEPTH:
                raise _TooLargeError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            if aliased > most_aliased:
                raise _TooLargeError(f"its aliases stand for more than the limit of {most_aliased:,} values")
