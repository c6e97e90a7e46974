"""What every matcher does."""

from typing import ClassVar

from torch import Tensor, nn

from qfr_torch.codes import Codes, Pairs, allocate, spans, take

_ROWS_AT_ONCE = 2**22


class Matcher(nn.Module):
    """Scores embeddings in three steps: :meth:`prepare` a gallery, :meth:`encode` probes, :meth:`compare` pairs."""

    whole_gallery: ClassVar[bool] = False
    """Whether a score depends on the rest of the gallery, which then cannot be read in pieces."""

    def fit(self, embeddings: Tensor, people: Tensor) -> None:
        """Learns what it needs from the training people."""

    def choices(self, embeddings: Tensor) -> list[dict[str, float]]:
        """Settings of its options, among which development data chooses."""
        return []

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        """The codes of each entry of ``gallery`` (G, d), and the context that all of them share.

        ``clients`` says that the entries are different people.
        """
        return self.encode(gallery, {}), {}

    def encode(self, probes: Tensor, context: Codes) -> Codes:
        """The codes of ``probes`` (P, d)."""
        raise NotImplementedError

    def compare(self, pairs: Pairs) -> Tensor:
        """The scores of ``pairs``; higher means match."""
        raise NotImplementedError

    def forward(self, probes: Tensor, gallery: Tensor) -> Tensor:
        """Scores ``probes`` (P, d) against the clients' templates in ``gallery`` (G, d), giving (P, G)."""
        entries, context = self.prepare(gallery, clients=True)
        codes = self.encode(probes, context)
        scores = allocate((len(probes), len(gallery)), probes)
        for rows in row_blocks(len(probes), len(gallery)):
            scores[rows] = self.compare(Pairs(take(codes, rows), entries, crossed=True))
        return scores


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Blocks of rows that keep a (rows, columns) intermediate small. No rows are one empty block."""
    return spans(max(rows, 1), max(32, _ROWS_AT_ONCE // max(columns, 1)))
