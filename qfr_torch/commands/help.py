"""``--help``, made from the comments of the configs so that each option is described once."""

import re
from importlib.resources import files

COMMANDS = (
    *("embed", "train", "verify", "enrol", "identify", "cluster", "audit"),
    *("evaluate", "score", "quality", "adapt", "export"),
)
_CONF = files("qfr_torch.conf")


def overview() -> str:
    """The list of commands."""
    lines = [f"  {command:<10}{_text(command).splitlines()[0].removeprefix('# ')}" for command in COMMANDS]
    closing = "qfr COMMAND --help lists a command's options. To see it work without any data: qfr train"
    return "\n".join(
        ["Quality-aware face verification.", "", "usage: qfr COMMAND [option=value ...]", "", *lines, "", closing]
    )


def command_help(command: str) -> str:
    """What ``command`` does, an example, its options and the choices of its config groups."""
    text = _text(command)
    about = [line[2:] for line in text.partition("defaults:")[0].splitlines()]
    texts = [text, *map(_text, re.findall(r"^  - ([a-z]+)$", text, re.M))]
    # A command's own config comes first, and may give a shared option another default.
    described = {
        setting.partition("=")[0]: (setting, meaning) for each in texts[::-1] for setting, meaning in _options(each)
    }
    order = dict.fromkeys(setting.partition("=")[0] for each in texts for setting, _ in _options(each))
    options = ["  {:<26}{}".format(*described[name]) for name in order]
    groups = dict.fromkeys(group for each in texts for group in re.findall(r"^  - ([a-z]+): ", each, re.M))
    choices = [f"{group}: {', '.join(_choices(group))}" for group in [*groups, *(["method"] * (command == "evaluate"))]]
    closing = "--cfg job shows the whole config. --multirun sweeps values given as a,b, each into its own folder."
    return "\n".join(
        [f"usage: qfr {command} [option=value ...]", "", *about, "", "options:", *options, "", *choices, "", closing]
    )


def _text(config: str) -> str:
    return (_CONF / f"{config}.yaml").read_text("utf-8")


def _choices(group: str) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (_CONF / group).iterdir())


def _options(text: str) -> list[tuple[str, str]]:
    """The lines that end in a comment, as ``name=default`` and that comment."""
    options, section = [], ""
    for indent, name, default, meaning in re.findall(r"^( *)(?:- )?(\w+):(.*?)(?:  # (.*))?$", text, re.M):
        section = section if indent else name
        if meaning:
            shown = "" if default.strip() in ("null", "[]", "{}") or "$" in default else default.strip()
            options.append((f"{f'{section}.' if indent and section != 'defaults' else ''}{name}={shown}", meaning))
    return options
