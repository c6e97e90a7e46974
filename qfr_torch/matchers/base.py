"""What every matcher does."""

from typing import ClassVar

from torch import Tensor, nn

from qfr_torch.numerics.blocks import allocate, spans
from qfr_torch.numerics.codes import Codes, Pairs, take
from qfr_torch.numerics.precision import full_precision

_SCORES_AT_ONCE = 2**22


class Matcher(nn.Module):
    """Scores embeddings in three steps: :meth:`prepare` a gallery, :meth:`encode` probes, :meth:`compare` pairs.

    The constructor's arguments are its options, and each has a default.
    """

    whole_gallery: ClassVar[bool] = False
    """Whether a score depends on the rest of the gallery, which then cannot be read in pieces."""

    multiplied: ClassVar[tuple[str, ...]] = ()
    """The codes of which it takes ``Pairs.dot``. A large job on a GPU splits those once, for the tensor cores."""

    @property
    def learns(self) -> bool:
        """Whether it has a :meth:`fit`. The back end then learns only from its scores of other people."""
        return type(self).fit is not Matcher.fit

    @property
    def has_choices(self) -> bool:
        """Whether it has :meth:`choices`."""
        return type(self).choices is not Matcher.choices

    def fit(self, embeddings: Tensor, people: Tensor) -> None:
        """Learns from training ``embeddings`` (N, d) and a number for each one's person, ``people`` (N,)."""

    def choices(self, embeddings: Tensor) -> list[dict[str, float]]:
        """Values of its options, by name, to try on development data with ``embeddings`` (N, d). The best is kept."""
        return []

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        """The codes of each entry of ``gallery`` (G, d), and any that all of them share.

        ``clients`` says that the entries are different people.
        """
        return self.encode(gallery, {}), {}

    def encode(self, probes: Tensor, shared: Codes) -> Codes:
        """The codes of ``probes`` (P, d), given the ``shared`` codes of the gallery that they will meet."""
        raise NotImplementedError

    def compare(self, pairs: Pairs) -> Tensor:
        """The scores of ``pairs``; higher means match."""
        raise NotImplementedError

    @full_precision()
    def forward(self, probes: Tensor, gallery: Tensor) -> Tensor:
        """Scores ``probes`` (P, d) against the clients' templates in ``gallery`` (G, d), giving (P, G)."""
        entries, shared = self.prepare(gallery, clients=True)
        codes = self.encode(probes, shared)
        scores = allocate((len(probes), len(gallery)), probes)
        for rows in row_blocks(len(probes), len(gallery)):
            scores[rows] = self.compare(Pairs(take(codes, rows), entries, crossed=True))
        return scores


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Blocks of rows that keep a (rows, columns) intermediate small. No rows are one empty block."""
    return spans(max(rows, 1), max(32, _SCORES_AT_ONCE // max(columns, 1)))
