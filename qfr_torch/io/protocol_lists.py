"""The pair lists that are no table of pairs: those of LFW, XQLFW, CALFW, CPLFW and CFP, and InsightFace's packs."""

import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, Note, quoted
from qfr_torch.base.files import existing
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import composed
from qfr_torch.io.columns import Kind
from qfr_torch.io.packs import read_pack
from qfr_torch.io.pair_tables import listed
from qfr_torch.io.table_files import TextTable, open_table

_FOLDS = 10


def read_lfw(table: TextTable) -> Comparisons | None:
    """Lines ``name i j`` and ``name i other j``, maybe below a line of counts; ``None`` if it is no such list."""
    layout = table.layout
    head = [_filled(cells) for _, cells in layout.head]
    counts = next((place for place, cells in enumerate(head) if len(cells) < 3 and "".join(cells).isdecimal()), None)
    start = next((place for place, cells in enumerate(head) if _lfw_pair(cells)), None)
    if start is None:
        return None
    if counts is None or counts >= start:
        # Without its counts it might be a table of a name, a number and a label.
        rows = head[start:]
        if sum(map(bool, map(_lfw_pair, rows))) < 0.9 * len(rows) or start > 5:
            return None
        if any(row[0].isdecimal() for row in rows) or all(len(row) == 3 and row[2] in ("0", "1") for row in rows):
            return None
    else:
        start = counts + 1
    pairs = []
    for line, cells in islice(layout.rows(), start, None):
        if (pair := _lfw_pair(_filled(cells))) is None:
            raise InputError(f"{layout.path}, line {line}: not 'name i j' or 'name i other j'; mend or remove it")
        pairs.append(pair)
    limits.check_limit(
        layout.path,
        max(len(name) for pair in pairs for name in pair),
        limits.longest_text(len(pairs)),
        "characters in a name",
        "shorten it",
    )
    names = composed(np.array(pairs).ravel()).reshape(-1, 2)
    people = np.char.partition(names, "/")[..., 0]
    genuine = people[:, 0] == people[:, 1]
    folds = _alternating_folds(genuine)
    if counts == start - 1 and len(head[start - 1]) == 2 and head[start - 1][0] != "1" and folds is None:
        warnings.warn(f"{layout.path} does not have the folds that its first line counts, so it has none", stacklevel=1)
    return _pairs(names[:, 0], names[:, 1], genuine, folds)


def read_two_line_pairs(table: TextTable) -> Comparisons | None:
    """Two lines a pair, each an image and the pair's label: 0 for impostor, and else 1 or the fold."""
    header = table.has_header
    if len(columns := table.columns(header)) != 2 or columns[0].numeric or not columns[1].numeric:
        return None
    cells = table.read(header=header)
    values, codes = cells.coded(1)
    if not set(values.tolist()) <= {str(number) for number in range(_FOLDS + 1)} or "0" not in values:
        return None
    labels, names = values.astype(int)[codes], cells.text(0)
    odd = np.flatnonzero(labels[::2] != np.append(labels, -1)[1::2][: len(labels[::2])])
    if len(odd):
        if columns[0].kind is not Kind.FILE or len(odd) > len(labels) / 8:
            return None
        raise cells.error(2 * odd[0], "a pair takes two lines with one label, and this one does not; mend it")
    warnings.warn(
        f"{table.path}: took each two lines for a pair, and the second column for its label", Note, stacklevel=1
    )
    genuine, numbers = labels[::2] > 0, labels[::2]
    folds = _alternating_folds(genuine)
    if folds is None and (count := len(np.unique(numbers[genuine]))) > 1:
        folds = np.where(genuine, np.unique(numbers, return_inverse=True)[1] - 1, _in_order(genuine, count))
    elif folds is None and 2 * genuine.sum() == len(genuine) >= 200 and not genuine.sum() % _FOLDS:
        folds = _in_order(genuine, _FOLDS)
    return _pairs(names[::2], names[1::2], genuine, folds)


def read_cfp(folder: Path) -> Comparisons:
    """``Protocol/Split/FP`` or ``FF``, whose numbers point into the two lists of images in ``Protocol``."""
    folder = folder.absolute()
    splits = sorted(path.parent for path in folder.glob("*/same.txt"))
    if not splits or folder.name.upper() not in ("FP", "FF"):
        raise InputError(f"{folder} is a folder; name a list of pairs, or CFP's Protocol/Split/FP or Protocol/Split/FF")
    sides = []
    for kind in folder.name.upper():
        cells = open_table(existing(folder.parents[1] / f"Pair_list_{kind}.txt")).read(header=False)
        sides.append(dict(zip(cells.text(0).tolist(), cells.text(1).tolist(), strict=True)))
    rows = []
    for fold, split in enumerate(splits):
        for name in ("same.txt", "diff.txt"):
            cells = open_table(existing(split / name), separators=",").read(header=False)
            for row, pair in enumerate(zip(cells.text(0).tolist(), cells.text(1).tolist(), strict=True)):
                if absent := [number for number, side in zip(pair, sides, strict=True) if number not in side]:
                    raise cells.error(row, f"no image has the number {quoted(absent[0])}; mend it")
                rows.append((sides[0][pair[0]], sides[1][pair[1]], name == "same.txt", fold))
    first, second, genuine, folds = map(np.array, zip(*rows, strict=True))
    return _pairs(first, second, genuine, folds)


def read_pack_pairs(path: Path) -> Comparisons:
    """A pack's pairs, in ten folds. An image goes by the number of its first copy, so that a fit knows it again."""
    images, genuine = read_pack(path)
    firsts: dict[bytes, int] = {}
    names = np.array([firsts.setdefault(image, number) for number, image in enumerate(images)]).astype(str)
    folds = np.arange(len(genuine)) * _FOLDS // len(genuine) if len(genuine) >= 2 * _FOLDS else None
    return _pairs(names[::2], names[1::2], genuine, folds)


def _pairs(probes: np.ndarray, gallery: np.ndarray, genuine: np.ndarray, folds: np.ndarray | None) -> Comparisons:
    sides = np.unique(probes, return_inverse=True), np.unique(gallery, return_inverse=True)
    return listed(*sides, torch.from_numpy(genuine), folds=None if folds is None else torch.from_numpy(folds))


def _alternating_folds(genuine: np.ndarray) -> np.ndarray | None:
    """The folds, if the pairs are in two or more, each of so many genuine pairs and then as many impostor ones."""
    size, places = int(genuine.argmin()), np.arange(len(genuine))
    whole = size > 1 and len(genuine) >= 4 * size and not len(genuine) % (2 * size)
    return places // (2 * size) if whole and (genuine == (places // size % 2 == 0)).all() else None


def _in_order(genuine: np.ndarray, count: int) -> np.ndarray:
    """Folds that cut each class into ``count`` even runs."""
    places = np.where(genuine, genuine.cumsum(), (~genuine).cumsum()) - 1
    return places * count // np.where(genuine, genuine.sum(), (~genuine).sum())


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _lfw_pair(cells: list[str]) -> tuple[str, str] | None:
    match cells:
        case [person, first, second]:
            other = person
        case [person, first, other, second]:
            pass
        case _:
            return None
    if not (first.isdecimal() and second.isdecimal()):
        return None
    return f"{person}/{person}_{first:0>4}", f"{other}/{other}_{second:0>4}"
