"""Client-specific thresholds (Sadeghi and Kittler 2006, Section 4.2)."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.data.templates import Templates
from qfr_torch.matchers.base import Matcher
from qfr_torch.metrics.rates import eer_threshold
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.codes import Codes, Pairs, take
from qfr_torch.numerics.state import unfitted

_TEMPLATE_SHARE = 2 / 5
"""Of a BANCA session's five images, the paper takes two for the template and three for the threshold."""
_SLOTS = 15
"""How many images are held out of each template. Where there are fewer, some stand several times."""
_LARGEST_COHORT = 2048


class ClientThresholds(nn.Module):
    """Sets each client's threshold at the EER between enrolment images kept out of its template and an impostor cohort.

    The threshold is then subtracted from the client's scores. A client with too few images to keep any out gets the
    others' median, or else the cohort's 95th percentile.
    """

    def __init__(self) -> None:
        super().__init__()
        self.cohort, self.cohort_people = unfitted(), unfitted()

    def fit(self, embeddings: Tensor, subjects: np.ndarray) -> None:
        """Keeps the cohort, with a hash of who is who so that nobody is their own impostor."""
        step = -(-len(embeddings) // _LARGEST_COHORT)
        self.cohort, self.cohort_people = embeddings[::step].clone(), _hashes(subjects[::step])

    def forward(self, matcher: Matcher, entries: Codes, shared: Codes, held: Tensor, subjects: np.ndarray) -> Tensor:
        """The threshold (G,) of each prepared entry, from its ``held`` images (G, H, d), which may be NaN."""
        own = [matcher.encode(images.nan_to_num(), shared) for images in held.unbind(1)]
        genuine = torch.stack([matcher.compare(Pairs(codes, entries, crossed=False)) for codes in own], 1)
        cohort, people = matcher.encode(self.cohort, shared), _hashes(subjects).to(held.device)
        thresholds, percentiles = genuine.new_full((len(held),), torch.nan), []
        for columns in spans(len(held), 1024):
            impostor = matcher.compare(Pairs(cohort, take(entries, columns), crossed=True)).T
            impostor = impostor.masked_fill(people[columns, None] == self.cohort_people, torch.nan)
            percentiles.append(impostor.nanquantile(0.95, dim=1))
            for place in held[columns, 0, 0].isfinite().nonzero()[:, 0].tolist():
                thresholds[columns.start + place] = eer_threshold(genuine[columns.start + place], impostor[place])
        thresholds = thresholds.where(thresholds.isfinite(), thresholds.nanmedian())
        return thresholds.where(thresholds.isfinite(), torch.cat(percentiles))


def hold_out(templates: Templates, sessions: np.ndarray | None) -> tuple[Templates, Tensor]:
    """Divides each client's enrolment images: two media in five make the template, and the rest set its threshold.

    Args:
        sessions: (N,) Where each of a client's sessions has media enough, each is divided on its own.

    Returns:
        The smaller templates, and the rows (T, H) of the images held out of each, or −1 if it has too few.
    """
    weights = templates.weights.clone()
    held = torch.full((templates.count, _SLOTS), -1, device=weights.device)
    numbers = (
        None if sessions is None else torch.from_numpy(np.unique(sessions.astype(str), return_inverse=True)[1]).to(held)
    )
    members = templates.index.argsort(stable=True).split(templates.index.bincount().tolist())
    for template, rows in enumerate(members):
        rows = rows[weights[rows] > 0]
        by_session = [] if numbers is None else [rows[numbers[rows] == number] for number in numbers[rows].unique()]
        rests = [_later_media(session, templates.media) for session in by_session]
        rest = torch.cat(rests) if rests and all(map(len, rests)) else _later_media(rows, templates.media)
        if len(rest):
            weights[rest] = 0
            held[template] = rest[torch.arange(_SLOTS) * len(rest) // _SLOTS]
    return replace(templates, weights=weights), held


def _later_media(rows: Tensor, media: Tensor) -> Tensor:
    """Those of ``rows`` that the template can spare."""
    distinct, places = media[rows].unique(return_inverse=True)
    return rows[places >= max(2, round(_TEMPLATE_SHARE * len(distinct)))]


def _hashes(subjects: np.ndarray) -> Tensor:
    return torch.tensor([crc32(subject.encode()) for subject in subjects], dtype=torch.long)
