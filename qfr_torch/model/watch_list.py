"""What a gallery shows of how alike strangers are, with no cohort and no clustering.

Two kinds of score are known to be impostors': those between two enrolled people, and those of a probe against everyone
but its best person. Neither depends on the other probes. The rates here were chosen on moves between the research sets.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE, Thresholds
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, entries_at, entries_of
from qfr_torch.model.image_issues import rare_defects
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import score_matrix
from qfr_torch.numerics.blocks import spans

_MOST_REFERENCES = 256
"""More people would cost every probe time, and hardly sharpen the estimates."""
_GALLERY_RATES = 0.3, 0.05
"""The false match rates at which the gallery's own pairs are read. Twenty people have too few for a lower one."""
_TOP_SHARE = 0.1
"""The share of a probe's impostor scores, from the highest down, whose mean is compared with training's."""
_PROBES_AT_ONCE = 2**14


@dataclass(frozen=True)
class WatchList:
    """A gallery of so many ``people``.

    Attributes:
        references: One entry of each of some of them, since a person's second entry would be taken for a stranger. It
            is ``None`` if too few have a subject.
        impostor: (T,) the scores between those entries.
        usual_top: The mean of the highest ``_TOP_SHARE`` of training's impostor scores.
    """

    people: int
    references: Gallery | None = None
    impostor: Tensor | None = None
    usual_top: float = 0.0

    @staticmethod
    def of(scorer: Scorer, gallery: Samples | Gallery) -> WatchList:
        """That of ``gallery``. An enrolled one remembers it."""
        known = gallery.watch_lists if isinstance(gallery, Gallery) else {}
        if (key := (scorer.like.device, scorer.like.dtype)) not in known:
            known[key] = _read(scorer, gallery)
        return known[key]

    def raised(self, thresholds: Thresholds) -> Thresholds:
        """``thresholds``, or the stricter ones of the pairs of enrolled people."""
        return thresholds if self.impostor is None else thresholds.raised_by(self.impostor, _GALLERY_RATES)

    def excess(self, scorer: Scorer, probes: Encoded) -> np.ndarray:
        """How far (P,) each probe's high scores against strangers lie above training's; 0 if they do not."""
        excess = np.zeros(len(probes))
        if self.references is not None:
            count = round(_TOP_SHARE * len(self.references))
            for rows in spans(len(probes), _PROBES_AT_ONCE):
                highest = score_matrix(scorer, probes[rows], self.references).topk(count + 1).values
                excess[rows] = (highest[:, 1:].mean(1) - self.usual_top).nan_to_num(0).clamp_min(0).cpu().numpy()
        return excess


def _read(scorer: Scorer, gallery: Samples | Gallery) -> WatchList:
    entries = entries_of(gallery)
    if entries.subjects is None:
        return WatchList(len(entries))
    named = entries.subjects != ""
    people = len(np.unique(entries.subjects[named])) + int((~named).sum())
    # Entries with a rare defect are alike for that alone, and such pairs never match.
    sound = np.flatnonzero(named & (rare_defects(scorer.front_end, entries) == 0))
    firsts = sound[np.unique(entries.subjects[sound], return_index=True)[1]]
    if len(firsts) < FEWEST_PEOPLE:
        return WatchList(people)
    chosen = np.sort(firsts[:: -(-len(firsts) // _MOST_REFERENCES)])
    references = scorer.enrol(entries_at(gallery, chosen), warn=False)
    references = references[np.flatnonzero(~references.encoded.failed.cpu().numpy())]
    if len(references) < FEWEST_PEOPLE:
        return WatchList(people)
    scores = score_matrix(scorer, scorer.as_probes(references.encoded.to(scorer.like)), references).cpu()
    impostor = scores[~torch.eye(len(scores), dtype=torch.bool)]
    return WatchList(people, references, impostor, scorer.calibration.mean_of_top(_TOP_SHARE))
