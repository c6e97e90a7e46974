"""Templates: several images that are scored as one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.retake import pooled_defects
from qfr_torch.data.samples import Samples
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import group_shares, group_sums

_ROWS_AT_ONCE = 2**13


def first_appearance(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row where each distinct label first stands, ascending, and each row's number among those."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[places]


def template_rows(samples: Samples) -> Samples:
    """One row for each thing that is scored: each template's first image under the template's name, or each image.

    Its ``retake`` is that of all its photos together.
    """
    if samples.templates is None:
        return samples
    firsts, index = first_appearance(samples.templates)
    if samples.subjects is not None and (mixed := samples.subjects != samples.subjects[firsts][index]).any():
        name = str(samples.templates[mixed.argmax()])
        raise InputError(f"template {name!r} holds several people; give each person's templates their own names")
    retake = None
    if samples.retake is not None:
        usable = slice(None) if samples.failures is None else samples.failures == ""
        retake = pooled_defects(samples.retake[usable], index[usable], len(firsts))
    return samples[firsts].replace(names=samples.templates[firsts], templates=None, media=None, retake=retake)


@dataclass(frozen=True)
class Templates:
    """Which of ``count`` templates each of N images is in, numbered by first appearance.

    Attributes:
        index: (N,) each image's template.
        weights: (N,) each image's share of its medium, so that a video counts once; 0 for a failure to acquire.
        media: (N,) each image's medium.
    """

    index: Tensor
    weights: Tensor
    media: Tensor
    count: int

    @staticmethod
    def of(samples: Samples, failed: Tensor) -> Templates:
        """The templates of ``samples``, on the device of their mask ``failed``."""
        rows = np.arange(len(samples))
        firsts, index = first_appearance(rows if samples.templates is None else samples.templates)
        if samples.media is not None:
            rows = np.where(samples.media == "", rows, len(rows) + first_appearance(samples.media)[1])
        media = torch.from_numpy(first_appearance(index * 2 * len(rows) + rows)[1]).to(failed.device)
        weights = group_shares((~failed).float(), media, len(media))
        return Templates(torch.from_numpy(index).to(media), weights, media, len(firsts))

    @property
    def sizes(self) -> Tensor:
        """(T,) the number of usable media in each template."""
        return group_sums(self.weights, self.index, self.count).round()

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean (T, ...) of ``values`` (N, ...), leaving out NaN; NaN where nothing is left."""
        weights = self.weights.view(-1, *[1] * (values.ndim - 1)).to(values)
        sums, totals = values.new_zeros(2, self.count, *values.shape[1:])
        for rows in spans(len(values), _ROWS_AT_ONCE):
            known = values[rows].isfinite()
            sums.index_add_(0, self.index[rows], weights[rows] * values[rows].where(known, 0))
            totals.index_add_(0, self.index[rows], weights[rows] * known)
        return sums / totals
