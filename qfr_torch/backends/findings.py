"""What a back end can say of images and pairs beyond their scores."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from qfr_torch.data.templates import Templates


class Assessment(NamedTuple):
    """How far N images are like the training images.

    Attributes:
        trust: (N,) their familiarity: 1 for 99% of the training images, falling to 0 for quite another kind.
        description: (N, I) the standardised values by which that was judged.
    """

    trust: Tensor
    description: Tensor

    def pooled(self, templates: Templates) -> Assessment:
        """The same for templates, each of which is familiar if half of its images are."""
        familiar = templates.mean((self.trust == 1).to(self.trust)) >= 0.5
        return Assessment(templates.mean(self.trust).masked_fill(familiar, 1), templates.mean(self.description))


class Inference(NamedTuple):
    """What a Bayesian network concludes about N pairs (Ozay et al. 2009).

    Attributes:
        match, probe_quality, gallery_quality: (N,) the jointly most probable values (Eq. 9).
        match_posterior: (N,) the probability of a match, under the training data's prior.
        probe_posterior, gallery_posterior: (N, K) each state's probability, or (N,) a continuous quality's mean.
        log_ratio: (N,) the log-likelihood ratio with the qualities summed out, before calibration.
        log_density: (N,) of the standardised score and features (Eq. 10, summed); low for a strange pair.
    """

    match: Tensor
    probe_quality: Tensor
    gallery_quality: Tensor
    match_posterior: Tensor
    probe_posterior: Tensor
    gallery_posterior: Tensor
    log_ratio: Tensor
    log_density: Tensor

    def without(self, failed: Tensor) -> Inference:
        """The same, but that a pair in the mask ``failed`` (N,) is no match, has the state −1, and is NaN elsewhere."""
        blanks = {torch.bool: False, torch.long: -1}
        masks = (failed.view(-1, *[1] * (values.ndim - 1)) for values in self)
        return Inference(
            *(
                values.masked_fill(mask, blanks.get(values.dtype, torch.nan))
                for values, mask in zip(self, masks, strict=True)
            )
        )


class Diagnosis(NamedTuple):
    """What a report can show of T labelled pairs.

    Attributes:
        levels: (T, 2) each side's level of quality, from 0 for the worst.
        wrong_experts: (T,) the share of the matchers that decide each pair wrongly.
    """

    levels: Tensor | None = None
    wrong_experts: Tensor | None = None
