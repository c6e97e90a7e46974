"""What the folders and file names of photos say: each photo's name, and whom it shows."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from qfr_torch.base.errors import InputError
from qfr_torch.data.names import PHOTO_SUFFIXES
from qfr_torch.data.samples import Samples

_BANCA = re.compile(r"(?P<real>\d+)_[fm]_(?P<group>g1|g2|wm)_s(?P<session>\d+)_(?P<claimed>\d+)_[a-z]+_\d+")
_FLAT = re.compile(r"(.+)[-_]([^-_]*)")
_NOBODY = re.compile(
    r"_?(img|dsc[fn]?|pxl|mvimg|vid|gopr|dji|p(?=\d{7})|(image|photo|picture|pic|frame|scan)s?)[-_ ]?(\d[-_ .\d]*)?"
    r"|(whatsapp image|screen ?shot|signal)([-_ ]\d.*)?|[-\da-f]{23,}"
    r"|dcim|\d{3}(apple|canon|nikon|msdcf|andro|media)|camera( roll)?"
    r"|train(ing)?|test(ing)?|val(idation)?|unknown|unlabell?ed|unsorted|misc|others?",
    re.I,
)
"""What cameras, phones and people call files and folders that are of nobody in particular."""
_DATE = re.compile(r"(19[5-9]\d|20[0-3]\d)([-_. ]?(0[1-9]|1[0-2])([-_. ]?[0-3]\d([-_ T].*)?)?)?")


def list_photos(source: Path) -> Samples:
    """The photos under a folder in the order of their names, or one photo, with each one's file in ``path``."""
    if not source.is_dir():
        return Samples(names=photo_names([PurePosixPath(source.name)]), extra={"path": [str(source)]})
    files = sorted(PurePosixPath(path.relative_to(source).as_posix()) for path in _walk(source))
    if not files:
        raise InputError(f"{source} holds no photos; name a folder with {', '.join(PHOTO_SUFFIXES[:5])} or like files")
    listing = Samples(names=photo_names(files), extra={"path": [str(source / file) for file in files]})
    return with_people(listing, files)


def photo_names(files: Sequence[PurePosixPath]) -> list[str]:
    """The paths without their extensions, but for those that differ in nothing else."""
    stems = [str(file).removesuffix(file.suffix) for file in files]
    counts = Counter(stems)
    return [_printable(stem if counts[stem] == 1 else str(file)) for stem, file in zip(stems, files, strict=True)]


def with_people(listing: Samples, files: Sequence[PurePosixPath]) -> Samples:
    """``listing`` with ``subjects`` if folders or most names tell the person, and with all that BANCA's names tell."""
    banca = [match for file in files if (match := _BANCA.fullmatch(file.stem))]
    if len(banca) == len(files):
        extra = {"session": [int(name["session"]) for name in banca], "claimed": [name["claimed"] for name in banca]}
        return listing.replace(
            subjects=[name["real"] for name in banca],
            groups=[name["group"].replace("wm", "world") for name in banca],
            extra=listing.extra | extra,
        )
    folders = {file.parent.parts for file in files}
    shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
    people = _people([file.parts[shared:] for file in files])
    # One folder is one person, unless its files' names tell of enough people to train on.
    if shared and all(len(file.parts) == shared + 1 for file in files) and len(set(people)) < 4:
        people = _people([file.parts[shared - 1 :] for file in files])
    in_folders = any(person and len(file.parts) > shared + 1 for person, file in zip(people, files, strict=True))
    return listing.replace(subjects=people) if in_folders or 2 * people.count("") < len(people) else listing


def names_someone(name: str) -> bool:
    """Whether a folder or a file may be named for a person."""
    return _NOBODY.fullmatch(name) is None


def person_in(name: str) -> str:
    """Whom one photo's ``name`` tells of: its folder, or else its stem less any number at its end; or nobody."""
    top, in_folder, _ = name.partition("/")
    match = None if in_folder else _FLAT.fullmatch(top)
    person = match[1] if match and any(map(str.isdigit, match[2])) else top
    return person if names_someone(person) else ""


def _people(files: Sequence[tuple[str, ...]]) -> list[str]:
    """The person of each of ``files``, which are given as the parts of their paths; empty where there is no telling."""
    tops = {parts[0] for parts in files if len(parts) > 1}
    if tops and all(_NOBODY.fullmatch(top) or _DATE.fullmatch(top) for top in tops):
        return _people([parts[1:] or parts for parts in files])
    stems = [PurePosixPath(*parts).stem for parts in files]
    flat = [_FLAT.fullmatch(stem) if len(parts) == 1 else None for stem, parts in zip(stems, files, strict=True)]
    endings = Counter(match[2] for match in flat if match)
    # An ending that counts or describes a photo has a digit, or comes again. Any other is a surname.
    surnames = 2 * sum(count == 1 and ending.isalpha() for ending, count in endings.items()) > endings.total()
    people = [
        parts[0] if len(parts) > 1 else "" if not match else stem if surnames else match[1]
        for parts, stem, match in zip(files, stems, flat, strict=True)
    ]
    people = ["" if _NOBODY.fullmatch(person) else _printable(person) for person in people]
    # Among other numbers, one that could be a year is a person's.
    return [""] * len(people) if all(_DATE.fullmatch(person) for person in people if person) else people


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not text, which no table can store."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, as data sets are often put together from them, but never in a circle."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as scan:
            entries = [(Path(entry), entry.is_dir()) for entry in scan if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}); mend that, or move it away") from error
    for path, is_folder in entries:
        if is_folder:
            yield from _walk(path, (*above, real))
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            yield path
