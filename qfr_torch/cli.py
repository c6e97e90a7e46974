"""The ``qfr`` command: picks a config, hands the overrides to Hydra, and turns a mistake into one line."""

import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qfr_torch.base.errors import InputError, Note, unknown
from qfr_torch.commands.help import COMMANDS, command_help, overview
from qfr_torch.commands.overrides import for_hydra


def main() -> None:
    """Runs the command in ``sys.argv``."""
    command, *arguments = sys.argv[1:] or ["--help"]
    with _one_line_errors():
        if command in ("--help", "-h"):
            print(overview())
        elif command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        elif {"--help", "-h"} & set(arguments):
            print(command_help(command))
        else:
            _run(command, arguments)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"qfr: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run(command: str, arguments: list[str]) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    @hydra.main("pkg://qfr_torch.conf", command, version_base="1.3")
    def job(config: Any) -> None:
        from qfr_torch.commands.job import run

        # Hydra announces any exception that a job lets out, but not an exit.
        with _one_line_errors():
            run(command, config)

    # Exiting, rather than dying, lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, kind, *_: f"qfr: {'note' if kind is Note else 'warning'}: {message}\n"
    # Hydra would otherwise print a traceback for a user's mistake, and exit before it could be worded.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # TensorBoard's thread hands a failed write to the main one, and would print it as well.
    hook = threading.excepthook
    threading.excepthook = lambda failure: None if issubclass(failure.exc_type, OSError) else hook(failure)
    # The default out= names the command. A sweep needs that folder before Hydra's own job has a name.
    OmegaConf.register_new_resolver("qfr_command", lambda: command, replace=True)
    if command == "train":
        _offer_outside_backends()
    sys.argv = ["qfr", *for_hydra(arguments)]
    try:
        job()
    except (HydraException, OmegaConfBaseException) as error:
        raise _reworded(command, error) from error


def _offer_outside_backends() -> None:
    """Adds each back end that a calling program has registered to the choices of ``method=``."""
    from hydra.core.config_store import ConfigStore

    from qfr_torch.training.options import methods_without_files

    for name, content in methods_without_files().items():
        ConfigStore.instance().store(name, content, group="method")


def _reworded(command: str, error: Exception) -> InputError:
    """Hydra's complaint as one line, with the nearest option or choice."""
    from hydra import compose, initialize_config_module
    from hydra.errors import MissingConfigException
    from omegaconf import OmegaConf

    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return unknown(group, name, error.options)
    if mistyped := re.match(r"Could not (?:override|delete from config\.) '([^']*)'", str(error)):
        with initialize_config_module("qfr_torch.conf", version_base="1.3"):
            return unknown(f"option of qfr {command}:", mistyped[1], _keys(OmegaConf.to_container(compose(command))))
    return InputError(
        f"{str(error).strip().splitlines()[0]}; options are written as name=value, see qfr {command} --help"
    )


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield prefix + key
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
