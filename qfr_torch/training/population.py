"""Fitting on images that hold no genuine pair to learn from, with thresholds from their impostor pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.base import NEEDS_REPEATS, Backend, required
from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials, deal, permutation
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.training.options import MethodConfig
from qfr_torch.training.resolving import resolve_method
from qfr_torch.training.streaming import MOST_HELD

FEWEST_IMAGES = 20
_PARTS = 5
_MOST_SCORED = 3000
"""The pairs of so many people support a false match rate of one in a million."""


@torch.no_grad()
def fit_population(config: MethodConfig, samples: Samples, seed: int) -> Verifier:
    """The verifier that learns nothing from who is who. Only its thresholds need the people."""
    trials = define_trials(samples[np.sort(permutation(len(samples), seed)[:MOST_HELD].numpy())])
    method, signature = resolve_method(config, trials, None)
    method = replace(method, labelled=False)
    front_end, people = FrontEnd(method, signature), trials.known_people
    projection, count = front_end.projection, len(people.unique())
    if method.black_boxes or any(each.learns for each in front_end.matchers) or (projection and projection.supervised):
        raise InputError(NEEDS_REPEATS)
    if len(people) < FEWEST_IMAGES or count < _PARTS:
        raise InputError(
            f"without genuine pairs, a fit needs {FEWEST_IMAGES} images of {_PARTS} people or more, and this one has "
            f"{len(people)} of {count}; add people, or give subjects and several images of each"
        )
    columns = front_end.read(trials.samples)
    if projection is not None:
        projection.fit(required(columns.embeddings), people)
    front_end.features.fit(front_end.project(columns))
    parts = deal(people, _PARTS, seed)
    embeddings, features = front_end(columns)
    backend, without_each_part = method.build_backend().of_population(embeddings, features, parts)
    calibration = Calibration()
    scored = torch.isin(people, people[permutation(len(people), seed)[:_MOST_SCORED]])
    calibration.fit_thresholds(_held_out_impostors(front_end, without_each_part, trials.among(scored), parts[scored]))
    return Verifier(method, front_end, backend, calibration)


def _held_out_impostors(
    front_end: FrontEnd, backends: Sequence[Backend], trials: Trials, parts: Tensor
) -> Distribution:
    """Every impostor pair once, by a back end that has not seen its probe."""
    found = []
    for number, backend in enumerate(backends):
        later = trials.among(parts >= number)
        own = later.probed_by(parts[parts >= number] == number)
        found.append(TrialScorer(Scorer(front_end, backend), later).distributions(own).impostor)
    return Distribution.join(found)
