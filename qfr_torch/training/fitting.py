"""Fitting a method: its front end, then its back end, then its calibration, and last the verifier that holds them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from qfr_torch.backends.base import Backend
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.sketch import sketch
from qfr_torch.data.trials import Trials, permutation
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import full_precision
from qfr_torch.training.cleaning import LeftOut, clean
from qfr_torch.training.feature_limits import limit_features
from qfr_torch.training.front_ends import Division, choose_settings, fit_front_end
from qfr_torch.training.held_out import calibrate
from qfr_torch.training.method_files import DEFAULT_METHOD
from qfr_torch.training.options import MethodConfig, configure
from qfr_torch.training.resolving import check_methods, resolve_method

MOST_TRAINING_ROWS = 120_000
"""So many 512-dimensional images train in about 3 GB."""


def fit(
    samples: Samples | None = None,
    method: str | Mapping[str, Any] = DEFAULT_METHOD,
    *,
    scores: Comparisons | None = None,
    trials: Comparisons | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    **options: Any,
) -> Verifier:
    """Fits a method on labelled samples, and calibrates it on people held out inside the fit.

    It runs in this process alone, and leaves torch's global generator and settings as they are.

    Args:
        method: The name of a file in ``conf/method``, or such a config.
        scores: A black box's scores, to use instead of the embeddings' cosine.
        trials: A trial list, to use instead of every pair.
        options: Any stage's options, such as ``fmr=1e-4``, ``states=4``, ``fit="em"`` or ``matcher="gd"``.
    """
    from qfr_torch.training.lightning import LightningEngine

    (config,) = configure([method], options)
    defined = define_trials(samples, scores, trials)
    check_methods([config], options, defined, scores)
    verifier, left_out = train(config, defined, scores, LightningEngine(seed, torch.device(device)))
    left_out.warn()
    return verifier.to(device)


@full_precision()
@torch.inference_mode(False)
def train(config: MethodConfig, trials: Trials, scores: Comparisons | None, engine: Engine) -> tuple[Verifier, LeftOut]:
    """Fits ``config`` on ``trials``, and names the rows left out. Of ``scores`` it takes only how they were read."""
    seen, pools = sketch(trials.samples), resolve_method(config, trials, scores)[0].build_backend().pools
    trials, left_out = clean(_limit_rows(trials.by_image() if pools else trials, engine.seed))
    method, signature = resolve_method(config, trials, scores)
    front_end, backend = FrontEnd(method, replace(signature, sketches=(seen,))), method.build_backend()
    division = fit_front_end(front_end, backend, trials, engine.seed)
    method = choose_settings(method, front_end, division.held_out)
    without_each_part = _fit_backend(backend, division, engine)
    if trials.samples.features is not None and "features" in signature.shapes:
        limit_features(front_end, trials.samples.features, division.parts, without_each_part, method.fmr, engine.seed)
    affine = backend.calibrated and not backend.calibrates_itself
    calibration, figures = calibrate(method, division.parts, without_each_part, backend, affine)
    return Verifier(method, front_end, backend, calibration, figures), left_out


def untrained(config: MethodConfig, trials: Trials, scores: Comparisons | None) -> Verifier:
    """The verifier of a method that learns nothing. It scores, but has no thresholds."""
    method, signature = resolve_method(config, trials, scores)
    return Verifier(method, FrontEnd(method, signature), method.build_backend(), Calibration())


def _limit_rows(trials: Trials, seed: int) -> Trials:
    """The trials of randomly drawn people who have ``MOST_TRAINING_ROWS`` together, if there are more."""
    if len(trials.rows) <= MOST_TRAINING_ROWS or trials.layout == "list":
        return trials
    people, sizes = trials.known_people.unique(return_counts=True)
    order = permutation(len(people), seed)
    drawn = people[order][sizes[order].cumsum(0) - sizes[order] < MOST_TRAINING_ROWS]
    warnings.warn(f"training on {len(drawn):,} of the {len(people):,} people, to keep within memory", stacklevel=1)
    return trials.among(torch.isin(trials.known_people, drawn))


def _fit_backend(backend: Backend, division: Division, engine: Engine) -> Sequence[Backend]:
    """Fits ``backend``, and returns it as fitted without each part."""
    if not backend.learns:
        return [backend] * len(division.parts)
    data = TrainingData.join([each.training_data(backend.context.cosine, engine.seed) for each in division.held_out])
    parts = torch.zeros_like(data.people)
    for number, part in enumerate(division.parts):
        parts[torch.isin(data.people, part.people)] = number
    return backend.cross_fit(data, parts, engine)
