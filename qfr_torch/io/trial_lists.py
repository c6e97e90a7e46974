"""Lists of the pairs to compare: a table, or the lists of VoxCeleb, Kaldi and LFW."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, some
from qfr_torch.base.files import PathLike, existing
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.io.layout import Layout
from qfr_torch.io.table_files import TextTable, open_table
from qfr_torch.io.tables import Cells, Table

_GENUINE = ("1", "1.0", "+1", "target", "tgt", "genuine", "true")
_IMPOSTOR = ("0", "0.0", "-1", "-1.0", "nontarget", "imp", "impostor", "false")


def read_trials(path: PathLike) -> Comparisons:
    """The listed pairs, with no scores, and with labels if the list has them.

    Without a header, the first image of a pair is the probe.
    """
    table = open_table(existing(path), ["gallery"])
    if (columns := pair_columns(table)) is not None:
        return named_pairs(table.read(), *columns)
    if isinstance(table, TextTable) and (trials := _lfw(table.layout)) is not None:
        return trials
    if isinstance(table, TextTable) and not {"probe", "gallery"} & set(table.keys):
        if len(table.header) == 2:
            return named_pairs(table.read(header=False), 0, 1, None)
        labelled = [column for column in (0, 2) if len(table.header) == 3 and _holds_labels(table, column)]
        if labelled:
            # Images may be named 0 and 1, which are labels too; a word is surely a label.
            label = 2 if labelled == [2] or (2 in labelled and table.header[2].isalpha()) else 0
            probe, gallery = (0, 1) if label == 2 else (1, 2)
            return named_pairs(table.read(header=not _is_label(table.header[label])), probe, gallery, label)
    forms = "a table with columns probe and gallery, lines '1 a b' or 'a b target', or LFW's pairs.txt"
    raise InputError(f"{table.path} is no known trial list, as it begins with {some(table.header)}; give {forms}")


def pair_columns(table: Table) -> tuple[int, int, int | None] | None:
    """The columns of the probe, the gallery image and any label, if the header names the first two."""
    probe, gallery = table.find("probe"), table.find("gallery")
    return None if probe is None or gallery is None else (probe, gallery, table.find("label", "genuine", "target"))


def named_pairs(
    cells: Cells, probe: int, gallery: int, label: int | None, scores: np.ndarray | None = None
) -> Comparisons:
    """The pairs of images that two columns name."""
    labels = None if label is None else read_labels(cells, label)
    return _listed(cells.coded(probe), cells.coded(gallery), labels, scores)


def read_labels(cells: Cells, column: int, *, numeric: bool = False) -> Tensor:
    """The mask of the genuine pairs, from a column that was read as text or as numbers."""
    if numeric:
        values = cells.numbers(column)
        genuine, impostor = values == 1, (values == -1) | (values == 0)
    else:
        words, codes = cells.coded(column)
        genuine, impostor = (np.isin(np.char.lower(words), known)[codes] for known in (_GENUINE, _IMPOSTOR))
    if not (known := genuine | impostor).all():
        raise cells.error(known.argmin(), f"column {column + 1} is no label; write 1 for genuine, -1 or 0 for impostor")
    return torch.from_numpy(genuine)


def _is_label(cell: str) -> bool:
    return cell.lower() in _GENUINE + _IMPOSTOR


def _holds_labels(table: Table, column: int) -> bool:
    cells = [row[column] for row in table.head or [table.header]]
    return sum(map(_is_label, cells)) >= 0.9 * len(cells)


def _listed(
    probes: tuple[np.ndarray, np.ndarray],
    gallery: tuple[np.ndarray, np.ndarray],
    labels: Tensor | None,
    scores: np.ndarray | None = None,
) -> Comparisons:
    """Each side is its distinct names, and each pair's place among them."""
    pairs = torch.from_numpy(np.stack([probes[1], gallery[1]]))
    given = torch.empty(0, pairs.shape[1], dtype=torch.float64) if scores is None else torch.from_numpy(scores)
    return Comparisons(given, Samples(names=probes[0]), Samples(names=gallery[0]), pairs, labels)


def _lfw(layout: Layout) -> Comparisons | None:
    """LFW's list, if that is what this is: a header of counts, and then pairs of a person's name and a number."""
    head = [_filled(cells) for _, cells in layout.head]
    counts = next((place for place, cells in enumerate(head) if len(cells) < 3 and "".join(cells).isdecimal()), None)
    if counts is None or not any(map(_lfw_pair, head[counts + 1 :])):
        return None
    pairs = []
    for line, cells in islice(layout.rows(), counts + 1, None):
        if (pair := _lfw_pair(_filled(cells))) is None:
            raise InputError(f"{layout.path}, line {line}: not 'name i j' or 'name i other j'; mend or remove it")
        pairs.append(pair)
    probes, gallery = (np.unique(names, return_inverse=True) for names in zip(*pairs, strict=True))
    labels = torch.tensor([probe.partition("/")[0] == other.partition("/")[0] for probe, other in pairs])
    return _listed(probes, gallery, labels)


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
