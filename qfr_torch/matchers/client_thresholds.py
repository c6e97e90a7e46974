"""Client-specific thresholds (Sadeghi and Kittler 2006, Section 4.2)."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.codes import Codes, Pairs, spans, take, unfitted
from qfr_torch.evaluation.metrics import eer_threshold
from qfr_torch.matchers.base import Matcher
from qfr_torch.templates import Templates

_TEMPLATE_SHARE = 2 / 5
_SLOTS = 15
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

    def forward(self, matcher: Matcher, entries: Codes, context: Codes, held: Tensor, subjects: np.ndarray) -> Tensor:
        """The threshold (G,) of each prepared entry, from its ``held`` images (G, H, d), which may be NaN."""
        own = [matcher.encode(images.nan_to_num(), context) for images in held.unbind(1)]
        genuine = torch.stack([matcher.compare(Pairs(codes, entries, crossed=False)) for codes in own], 1)
        cohort, people = matcher.encode(self.cohort, context), _hashes(subjects).to(held.device)
        thresholds, percentiles = genuine.new_full((len(held),), torch.nan), []
        for columns in spans(len(held), 1024):
            impostor = matcher.compare(Pairs(cohort, take(entries, columns), crossed=True)).T
            impostor = impostor.masked_fill(people[columns, None] == self.cohort_people, torch.nan)
            percentiles.append(impostor.nanquantile(0.95, dim=1))
            for place in held[columns, 0, 0].isfinite().nonzero()[:, 0].tolist():
                thresholds[columns.start + place] = eer_threshold(genuine[columns.start + place], impostor[place])
        thresholds = thresholds.where(thresholds.isfinite(), thresholds.nanmedian())
        return thresholds.where(thresholds.isfinite(), torch.cat(percentiles))


def hold_out(templates: Templates) -> tuple[Templates, Tensor]:
    """Templates of each client's first two media in five, and rows (T, H) spread over the rest, or −1."""
    weights = templates.weights.clone()
    held = torch.full((templates.count, _SLOTS), -1, device=weights.device)
    members = templates.index.argsort(stable=True).split(templates.index.bincount().tolist())
    for template, rows in enumerate(members):
        rows = rows[weights[rows] > 0]
        media, places = templates.media[rows].unique(return_inverse=True)
        if len(media) >= 3:
            rest = rows[places >= max(2, round(_TEMPLATE_SHARE * len(media)))]
            weights[rest] = 0
            held[template] = rest[torch.arange(_SLOTS) * len(rest) // _SLOTS]
    return replace(templates, weights=weights), held


def _hashes(subjects: np.ndarray) -> Tensor:
    return torch.tensor([crc32(subject.encode()) for subject in subjects], dtype=torch.long)
