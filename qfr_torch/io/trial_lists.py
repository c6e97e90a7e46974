"""The one way in for a list of the pairs to compare."""

from qfr_torch.base.files import PathLike, existing
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.io.packs import is_pack
from qfr_torch.io.pair_tables import PairTable
from qfr_torch.io.protocol_lists import read_cfp, read_lfw, read_pack_pairs, read_two_line_pairs
from qfr_torch.io.roles import Choices
from qfr_torch.io.table_files import TextTable, open_table


def read_trials(path: PathLike, columns: Choices | None = None) -> Comparisons:
    """The listed pairs, with no scores, and with any labels and folds that the list has.

    Unless the titles or ``columns`` say otherwise, the first image of a pair is the probe.
    """
    source = existing(path, folder_too=True)
    if source.is_dir():
        return read_cfp(source)
    if is_pack(source):
        return read_pack_pairs(source)
    table = open_table(source, ["gallery"])
    if isinstance(table, TextTable) and not columns and not {"probe", "gallery"} & set(table.keys):
        for reader in (read_lfw, read_two_line_pairs):
            if (trials := reader(table)) is not None:
                return trials
    return PairTable(table, False, columns, "trial_columns").comparisons()
