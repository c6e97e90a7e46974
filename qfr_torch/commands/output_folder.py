"""A command's folder of results, in which a run's files appear together and replace all those of the run before it."""

import json
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import atomic, is_file

_RECORD = ".qfr_results"
"""Lists the files that each command wrote, so that a rerun removes its own and never a user's."""
_DRAFTS = "qfr_unfinished_"
_OF_A_MODEL = ("metrics.json", "qfr_config.yaml")

Stamps = dict[str, list[int]]
"""The size of each file and a checksum of its first megabyte, by its path within the folder."""


class OutputFolder:
    """The files that one run writes in ``folder``.

    Args:
        owner: Whose they are: the command, or ``model`` for those that write one.
        inputs: The run's input files, each with its option. None is ever replaced or removed.

    Attributes:
        written: Where each result is once the run has ended.
    """

    def __init__(self, folder: Path, owner: str, inputs: Mapping[Path, str]) -> None:
        self.folder, self.owner, self.inputs = folder, owner, inputs
        self.written: list[Path] = []
        self._drafts, self._held = folder / f"{_DRAFTS}{uuid4().hex}", ExitStack()
        self._caches: list[Path] = []
        self._earlier: dict[str, Stamps] = {}

    def draft(self, name: str) -> Path:
        """Where to write the file or folder ``name``. It takes its place only if the whole run ends well."""
        return self._drafts / self._claim(name).name

    def live(self, name: str) -> tuple[Path, str]:
        """Where to write the folder ``name``, which is watched during the run; and the ending for its files' names."""
        path = self._claim(name)
        self._earlier[path.name] = self._stamps(path)
        return path, f".{self._drafts.name}"

    def cache(self, name: str) -> Path:
        """A folder for work that a rerun can take up. It is removed once the results are in place."""
        self._caches.append(self.folder / name)
        return self.folder / name

    def keep_model(self) -> Path | None:
        """Copies a model that is in the folder, and its figures, to numbered names. Returns the model's, if any."""
        if not (self.folder / "model.pt").exists():
            return None
        number = next(number for number in count(1) if not (self.folder / f"model.{number}.pt").exists())
        for name in ("model.pt", *_OF_A_MODEL, *(f"model_{each}" for each in _OF_A_MODEL)):
            if (path := self.folder / name).exists() and self._owner_of(name) == "model":
                with atomic(path.with_suffix(f".{number}{path.suffix}")) as draft:
                    shutil.copyfile(path, draft)
        return self.folder / f"model.{number}.pt"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Removes what killed runs left, and then publishes the drafts of the block if it ends well."""
        # Each run has a folder of its own in outputs/, to which no later one would come back.
        folders = (
            self.folder.parent.iterdir()
            if self.folder.parent.parent == Path("outputs") and self.folder.parent.is_dir()
            else [self.folder]
        )
        for drafts in [drafts for folder in folders for drafts in folder.glob(f"{_DRAFTS}*/")]:
            # The system frees the lock of a process that has died.
            with suppress(Timeout, OSError):
                with FileLock(drafts / ".lock", blocking=False):
                    pass
                for curves in drafts.parent.glob(f"*/*.{drafts.name}"):
                    curves.unlink()
                shutil.rmtree(drafts)
        try:
            yield
            self._publish()
        except BaseException:
            # The curves of a failed run stay to be looked at, until the next run removes them.
            with suppress(OSError):
                self._note(self._record().get(self.owner, {}) | self._new_live_files())
            raise
        finally:
            self._held.close()
            shutil.rmtree(self._drafts, ignore_errors=True)

    def _claim(self, name: str) -> Path:
        """The place of the result ``name``; with the owner's name before it, if it would replace another's result."""
        path = self.folder / (name if self._owner_of(name) in (None, self.owner) else f"{self.owner}_{name}")
        if option := self._input_at(path):
            raise InputError(f"{path} is the input {option}=, and the result would replace it; choose another out=")
        if not self._drafts.exists():
            self._drafts.mkdir(parents=True)
            self._held.enter_context(FileLock(self._drafts / ".lock"))
        self.written.append(path)
        return path

    def _owner_of(self, name: str) -> str | None:
        if not (self.folder / name).is_file():
            return None
        beside_a_model = name in ("model.pt", *_OF_A_MODEL) and (self.folder / "model.pt").exists()
        owners = (owner for owner, stamps in self._record().items() if name in stamps)
        return next(owners, "model" if beside_a_model else None)

    def _input_at(self, path: Path) -> str | None:
        same = (option for source, option in self.inputs.items() if is_file(source) and path.samefile(source))
        return next(same, None) if path.exists() else None

    def _publish(self) -> None:
        if not self.written:
            return
        earlier, stamps = self._record().get(self.owner, {}), self._new_live_files()
        for draft in [path for path in self._drafts.rglob("*") if path.is_file() and path.name != ".lock"]:
            path = self.folder / draft.relative_to(self._drafts)
            path.parent.mkdir(exist_ok=True)
            stamps |= self._stamps(draft.replace(path))
        for name in earlier.keys() - stamps.keys():
            path = self.folder / name
            inside = path.resolve().is_relative_to(self.folder.resolve())
            if inside and self._stamps(path) == {name: earlier[name]} and not self._input_at(path):
                path.unlink()
        self._note(stamps)
        for cache in self._caches:
            shutil.rmtree(cache, ignore_errors=True)

    def _new_live_files(self) -> Stamps:
        found = ((self._stamps(self.folder / name), earlier) for name, earlier in self._earlier.items())
        return {name: stamp for now, earlier in found for name, stamp in now.items() if name not in earlier}

    def _stamps(self, path: Path) -> Stamps:
        stamps = {}
        for file in filter(is_file, (path, *path.rglob("*"))):
            with file.open("rb") as content:
                stamps[file.relative_to(self.folder).as_posix()] = [
                    file.stat().st_size,
                    zlib.crc32(content.read(2**20)),
                ]
        return stamps

    def _record(self) -> dict[str, Stamps]:
        with suppress(OSError, ValueError):
            return dict(json.loads((self.folder / _RECORD).read_bytes()))
        return {}

    def _note(self, stamps: Stamps) -> None:
        if self.written and stamps:
            with atomic(self.folder / _RECORD) as draft:
                draft.write_text(json.dumps(self._record() | {self.owner: stamps}))
