"""Evaluates device selectors, with the quantity and semver functions that Kubernetes adds to CEL.

The runtime takes no values of our own types, so a quantity or a version is tagged bytes, equal when the values are.
"""

import operator
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from shared.model.devices import Device
from shared.model.dra import Attribute
from shared.model.quantities import parse_quantity

if TYPE_CHECKING:
    from cel_expr_python import cel

_QUANTITY, _VERSION = b"quantity ", b"semver "
_MILLI = 1000
_NUMBER, _WORDS = r"(0|[1-9][0-9]*)", r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_WORDS})?)(?:\+{_WORDS})?")
_QUOTED = re.compile(r"""["']([a-z0-9.-]+)["']""")


@lru_cache(maxsize=2**16)
def verdict(expressions: tuple[str, ...], device: Device) -> bool | str:
    """Whether they all hold or, as text, why one of them cannot be evaluated."""
    for expression in expressions:
        if (result := _evaluated(expression, device)) is not True:
            return result and f"the selector `{' '.join(expression.split())[:200]}` fails: {result}"
    return True


def _evaluated(expression: str, device: Device) -> bool | str:
    if isinstance(program := _compiled(expression), str):
        return program
    try:
        # Kubernetes gives an empty map for a domain that the device lacks, though `in` does not find the domain.
        for domains in ((), _QUOTED.findall(expression)):
            if isinstance(result := program.eval(data={"device": _variable(device, domains)}).value(), bool):
                return result
    except (RuntimeError, ValueError) as error:
        return str(error)
    return str(result) or "it is neither true nor false"


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> "cel.Expression | str":
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return str(error).splitlines()[0]


def _variable(device: Device, empty_domains: Any) -> dict[str, Any]:
    def by_domain(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        grouped: dict[str, dict[str, Any]] = {domain: {} for domain in empty_domains}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            grouped.setdefault(domain or device.driver, {})[name] = value
        return grouped

    attributes = {name: value for name, each in device.attributes if (value := _value(each)) is not None}
    return {
        "driver": device.driver,
        "allowMultipleAllocations": device.shareable,
        "attributes": by_domain(attributes),
        "capacity": by_domain({name: _quantity(amount) for name, amount in device.capacity}),
    }


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return semver(attribute.version)
    return next((each for each in (attribute.number, attribute.flag, attribute.string) if each is not None), None)


def _quantity(text: str) -> bytes:
    return _tagged(parse_quantity(text, _MILLI))


def _tagged(millis: int) -> bytes:
    return _QUANTITY + b"%d" % millis


def _millis(value: bytes | int) -> int:
    return value * _MILLI if isinstance(value, int) else int(_untagged(value, _QUANTITY))


def _as_integer(value: bytes) -> int:
    if _millis(value) % _MILLI:
        raise ValueError("the quantity is not a whole number")
    return _millis(value) // _MILLI


def semver(text: str) -> bytes:
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version, such as 1.2.3")
    return _VERSION + match[1].encode()


def _precedence(version: bytes) -> tuple[Any, ...]:
    core, _, early = _untagged(version, _VERSION).partition("-")
    words = [(0, int(word)) if word.isdigit() else (1, word) for word in early.split(".")]
    return *map(int, core.split(".")), not early, words


def _untagged(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise ValueError(f"expected a {tag.decode().strip()}")
    return value[len(tag) :].decode()


def _compared(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _millis if one.startswith(_QUANTITY) else _precedence
    return int(key(one) > key(other)) - int(key(one) < key(other))


def _accepted_by(parse: Callable[[str], bytes]) -> Callable[[str], bool]:
    def accepts(text: str) -> bool:
        try:
            return bool(parse(text))
        except ValueError:
            return False

    return accepts


def _arithmetic(combine: Callable[[int, int], int]) -> Callable[[bytes, bytes | int], bytes]:
    return lambda one, other: _tagged(combine(_millis(one), _millis(other)))


@cache
def _environment() -> "cel.Env":
    # Here, so that a cluster without device claims never loads the runtime.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    text, ours, whole, truth = cel.Type.STRING, cel.Type.BYTES, cel.Type.INT, cel.Type.BOOL

    def declared(name: str, result: cel.Type, impl: Callable[..., Any], *forms: list[cel.Type]) -> cel.FunctionDecl:
        overloads = [
            cel.Overload(f"{name}_{index}", result, form, is_member=form[0] == ours, impl=impl)
            for index, form in enumerate(forms)
        ]
        return cel.FunctionDecl(name, overloads)

    functions = [
        declared("quantity", ours, _quantity, [text]),
        declared("isQuantity", truth, _accepted_by(_quantity), [text]),
        declared("semver", ours, semver, [text]),
        declared("isSemver", truth, _accepted_by(semver), [text]),
        declared("compareTo", whole, _compared, [ours, ours]),
        declared("isGreaterThan", truth, lambda one, other: _compared(one, other) > 0, [ours, ours]),
        declared("isLessThan", truth, lambda one, other: _compared(one, other) < 0, [ours, ours]),
        declared("isInteger", truth, lambda value: not _millis(value) % _MILLI, [ours]),
        declared("asInteger", whole, _as_integer, [ours]),
        declared("asApproximateFloat", cel.Type.DOUBLE, lambda value: _millis(value) / _MILLI, [ours]),
        declared("add", ours, _arithmetic(operator.add), [ours, ours], [ours, whole]),
        declared("sub", ours, _arithmetic(operator.sub), [ours, ours], [ours, whole]),
        declared("major", whole, lambda version: _precedence(version)[0], [ours]),
        declared("minor", whole, lambda version: _precedence(version)[1], [ours]),
        declared("patch", whole, lambda version: _precedence(version)[2], [ours]),
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=functions,
    )
