"""Checking options against a dataclass, by OmegaConf's structured configs, with any mistake worded as one line."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from qfr_torch.base.errors import InputError, first_line, unknown

T = TypeVar("T")

_IN_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "one name or path"}


def structured(schema: type[T], values: Mapping[str, Any], owner: str) -> T:
    """``values`` as an instance of the dataclass ``schema``. One value stands for a list of one, and none for none.

    ``owner`` names what has these options, for the message.
    """
    hints = _hints(schema)
    values = cast(Mapping[str, Any], OmegaConf.to_container(values)) if OmegaConf.is_config(values) else values
    try:
        return cast(T, OmegaConf.to_object(OmegaConf.merge(schema, _with_lists(values, hints))))
    except ConfigKeyError as error:
        raise unknown(f"option of {owner}:", error.full_key, hints) from error
    except MissingMandatoryValue as error:
        raise InputError(f"{owner} needs {error.full_key}") from error
    except OmegaConfBaseException as error:
        name = str(error.full_key or "").partition("[")[0]
        if name not in hints:
            raise InputError(f"the options of {owner} cannot be read: {first_line(error)}") from error
        kinds = [] if get_origin(hint := hints[name]) is dict else [hint, *get_args(hint)]
        kind = next((_IN_WORDS[each] for each in kinds if each in _IN_WORDS), "a group of options")
        raise InputError(f"{name} cannot be {error.value!r}; it takes {kind}") from error


def _hints(schema: type, prefix: str = "") -> dict[str, Any]:
    """The type of every option, by its dotted name."""
    hints = {}
    for name, hint in get_type_hints(schema).items():
        hints[prefix + name] = hint
        if isinstance(hint, type) and is_dataclass(hint):
            hints |= _hints(hint, f"{prefix}{name}.")
    return hints


def _with_lists(values: Mapping[str, Any], hints: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found = dict(values)
    for name, value in values.items():
        hint = hints.get(f"{prefix}{name}")
        if get_origin(hint) is list and not isinstance(value, list | tuple):
            found[name] = [] if value is None else [value]
        elif is_dataclass(hint) and isinstance(value, Mapping):
            found[name] = _with_lists(value, hints, f"{prefix}{name}.")
    return found
