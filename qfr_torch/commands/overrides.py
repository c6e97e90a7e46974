"""Quoting paths for Hydra, whose grammar gives spaces, commas, brackets and ``=`` a meaning."""

import os
import re

PATHS = {
    *("out", "checkpoint", "probe", "probes", "gallery", "cohort", "trials", "scores", "versus"),
    *("data.path", "data.scores", "data.labels", "data.features", "data.genuine", "data.impostor"),
    *("detector.path", "embedder.path"),
}
_NAMES = {"quality", "report.by", "person", "remove"}
_ITEM = re.compile(r"""\s*('[^']*'|"[^"]*"|[^,]*?)\s*(?:,|$)""")


def for_hydra(arguments: list[str]) -> list[str]:
    """``arguments`` with the values of paths and names quoted, and ``options.NAME=`` marked as an addition."""
    sweeping = bool({"--multirun", "-m"} & set(arguments))
    return [_override(argument, sweeping) for argument in arguments]


def _override(argument: str, sweeping: bool) -> str:
    name, assigned, value = argument.partition("=")
    if name.startswith("options."):
        return f"++{argument}"
    if name.startswith(("data.columns.", "trial_columns.")):
        return f"++{name}={_quoted(_unquoted(value))}"
    if not assigned or name.lstrip("+") not in PATHS | _NAMES or value == "null":
        return argument
    if os.path.exists(value):  # noqa: PTH110 (unlike Path.exists, it answers for a name that is too long)
        return f"{name}={_quoted(value)}"
    if value.startswith("[") and value.endswith("]") and name != "out":
        return f"{name}=[{_items(value[1:-1])}]"
    return f"{name}={_items(value) if sweeping and name != 'out' else _quoted(_unquoted(value))}"


def _items(text: str) -> str:
    return ",".join(_quoted(_unquoted(item)) for item in _ITEM.findall(text) if item)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _quoted(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.single).with_quotes()
