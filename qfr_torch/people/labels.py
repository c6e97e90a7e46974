"""Checking labels against faces: images under the wrong one, one person under two, and labels that are no person.

Every finding comes from how well each image fits its own label and the best of the others. That is measured in standard
deviations of strangers' scores, so the same limits serve any matcher. They were chosen on the research data, with 2% of
the labels shuffled and five people split in two.
"""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.groups import group_sums, places_in_groups
from qfr_torch.numerics.moments import covariance, inverse_root, shrink, within_between
from qfr_torch.numerics.product import product
from qfr_torch.numerics.selection import best_columns
from qfr_torch.people.copies import centred_units

FEWEST_LABELS = 10
"""With fewer labels of two images or more, only a model can tell how alike strangers are."""
_STRAY_RATE = 0.01
"""An image does not fit a label if it scores under the threshold for this false match rate."""
_FALSE_FINDINGS, _FALSE_DISCOVERIES = 0.01, 0.02
"""The chance that an image fits any other label by accident, and the share of the wrong labels found that may be so."""
_NO_BETTER_THAN_STRANGERS = 0.5
"""In standard deviations. The median image of the weakest matcher in the research data fits its label by 4."""
_IMAGES_A_DIMENSION = 10
_STRANGERS = 512
"""So many images show how each image scores against strangers."""
_CROWD = 4
"""The fourth-best label's score estimates the impostor level of a poor photo, which resembles every other poor one."""
_MOST_COMPARED = 2000
_LONGEST = 1024
"""Longer vectors are cut to their principal components before they are whitened."""


@dataclass(frozen=True)
class LabelFit:
    """How well N images fit the labels, in standard deviations of strangers' scores.

    Attributes:
        people: (N,) each image's label, numbered from 0.
        own: (N,) its fit with that label's other images; NaN if there is none, and it is then not judged.
        rivals, rival: (N,) the other label that it fits best, and that fit.
    """

    people: Tensor
    own: Tensor
    rivals: Tensor
    rival: Tensor

    @property
    def strays(self) -> Tensor:
        """The mask (N,) of the images that do not fit their own label."""
        return self.own < _deviations(_STRAY_RATE)

    @property
    def certainty(self) -> Tensor:
        """The chance (N,) that no stranger's label would fit each image as well as its rival does."""
        return torch.special.ndtr(self.rival.double()) ** (int(self.people.max()) + 1)

    @property
    def wrong(self) -> Tensor:
        """The mask (N,) of the images that fit another label, and not their own.

        Poor photos stray under the right label too. So the share of findings that are chance is held down among all
        the strays, by Benjamini and Hochberg's procedure.
        """
        chances = (1 - self.certainty[self.strays]).sort().values
        passing = chances[chances <= _FALSE_DISCOVERIES * torch.arange(1, len(chances) + 1) / len(chances)]
        return self.strays & (1 - self.certainty <= (passing[-1] if len(passing) else -1))

    @property
    def doubles(self) -> list[tuple[int, int]]:
        """Pairs of labels, the larger first, of which most images fit the other one too."""
        sizes, fitting = self.people.bincount(), (self.certainty > 1 - _FALSE_FINDINGS) & ~self.own.isnan()
        pairs, votes = torch.stack([self.people, self.rivals], 1)[fitting].unique(dim=0, return_counts=True)
        most = set(map(tuple, pairs[2 * votes > sizes[pairs[:, 0]]].tolist()))
        return sorted((a, b) for a, b in most if (b, a) in most and (sizes[a], b) > (sizes[b], a))

    @staticmethod
    def of_vectors(vectors: Tensor, people: Tensor) -> LabelFit:
        """By the cosines of centred unit ``vectors`` (N, d) with the means of two or more ``people`` (N,)."""
        people = people.unique(return_inverse=True)[1].to(vectors.device)
        # Among few images, a wrong one would be most of the variation along its own axis, and whiten itself away.
        plenty = len(people) - int(people.max()) > _IMAGES_A_DIMENSION * vectors.shape[1]
        vectors = _whitened(vectors, people if plenty else None)
        sums = group_sums(vectors, people, int(people.max()) + 1)
        means, strangers, parts = F.normalize(sums), places_in_groups(people).argsort(stable=True)[:_STRANGERS], []
        for rows in spans(len(people), max(128, 2**22 // max(len(means), _STRANGERS))):
            images, labels = vectors[rows], people[rows, None]
            impostor = product(images, vectors[strangers]).masked_fill_(labels == people[strangers], torch.nan)
            centre = impostor.nanmean(1)
            spread = impostor.sub_(centre[:, None]).square_().nanmean(1).sqrt().clamp_min(1e-6)
            own = torch.linalg.vecdot(images, F.normalize(sums[labels[:, 0]] - images))
            best, rivals = best_columns(product(images, means).scatter_(1, labels, -torch.inf), _CROWD)
            best = (best - centre[:, None]) / spread[:, None]
            if len(means) >= FEWEST_LABELS:
                best /= (best.amin(1, keepdim=True) / _deviations((_CROWD - 1) / len(means))).clamp_min(1)
            rival, place = best.max(1)
            parts.append(((own - centre) / spread, rivals.gather(1, place[:, None])[:, 0], rival))
        own, rivals, rival = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        return LabelFit(people := people.cpu(), own.where(people.bincount()[people] > 1, torch.nan), rivals, rival)

    @staticmethod
    def of_model(verifier: Verifier, samples: Samples) -> LabelFit:
        """By a model's mean score against each subject's images. Its time grows with the number of subjects."""
        people = samples.numbered()
        count, compared = int(people.max()) + 1, places_in_groups(people).argsort(stable=True)[:_MOST_COMPARED]
        scores = verifier.score(samples[compared], samples).float().cpu()
        others = (compared[:, None] != torch.arange(len(people))).float()
        means = (group_sums(scores * others, people[compared], count) / group_sums(others, people[compared], count)).T
        rates = 0.1, 0.001
        (lax, strict), (low, high) = map(verifier.calibration.rough_threshold, rates), map(_deviations, rates)
        fits = low + (means - lax) * (high - low) / max(strict - lax, 1e-9)
        rival, rivals = fits.nan_to_num(-torch.inf).scatter(1, people[:, None], -torch.inf).max(1)
        return LabelFit(people, fits.gather(1, people[:, None])[:, 0], rivals, rival)


def are_enough(people: Tensor) -> bool:
    """Whether the labels ``people`` (N,) can be judged with no model."""
    return bool((people.bincount() > 1).sum() >= FEWEST_LABELS)


def labels_say_nothing(samples: Samples) -> bool:
    """Whether images with one subject are hardly more alike than others, as when folders are events and not people."""
    if samples.subjects is None or samples.embeddings is None or samples.are_pixels:
        return False
    rows = np.flatnonzero((samples.subjects != "") & ~samples.failed.numpy())
    named = samples[rows[np.argsort(samples.subjects[rows], kind="stable")][: 5 * _MOST_COMPARED]]
    if len(sizes := named.numbered().bincount()) < 2 or sizes[sizes > 1].sum() < 2 * FEWEST_LABELS:
        return False
    return bool(LabelFit.of_vectors(centred_units(named), named.numbered()).own.nanmedian() < _NO_BETTER_THAN_STRANGERS)


def _whitened(vectors: Tensor, people: Tensor | None = None) -> Tensor:
    """``vectors`` (N, d) as unit vectors with about equal variances: in all, or within ``people``."""
    if vectors.shape[1] > min(_LONGEST, len(vectors) // 2):
        components = PrincipalComponents(most=max(1, min(256, len(vectors) // 3)))
        components.fit(vectors)
        vectors = components(vectors)
    vectors = vectors - vectors.mean(0)
    spread = shrink(covariance(vectors), 0.1) if people is None else shrink(within_between(vectors, people)[0], 0.3)
    vectors = product(vectors, inverse_root(spread))
    return F.normalize(vectors, out=vectors)


def _deviations(rate: float) -> float:
    """How far above their mean the share ``rate`` of Gaussian scores lie."""
    return NormalDist().inv_cdf(1 - rate)
