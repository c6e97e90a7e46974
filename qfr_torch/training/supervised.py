"""Fitting on labelled trials: the front end, the back end, the calibration, and last the verifier that holds them."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from qfr_torch.backends.base import Backend
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import Images, TrainingData
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.sketch import sketch
from qfr_torch.data.trials import Trials
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import full_precision
from qfr_torch.training.cleaning import LeftOut, clean
from qfr_torch.training.feature_limits import limit_features
from qfr_torch.training.front_ends import Division, choose_settings, fit_front_end
from qfr_torch.training.held_out import calibrate
from qfr_torch.training.options import MethodConfig
from qfr_torch.training.resolving import resolve_method
from qfr_torch.training.streaming import Batches, Stream


@full_precision()
@torch.inference_mode(False)
def train(
    config: MethodConfig, trials: Trials, scores: Comparisons | None, engine: Engine, batches: Batches | None = None
) -> tuple[Verifier, LeftOut]:
    """Fits ``config`` on ``trials``, and names the rows left out. Of ``scores`` it takes only how they were read.

    Args:
        batches: All the samples, if ``trials`` are already those of the batch that is held.
    """
    pools = resolve_method(config, trials, scores)[0].build_backend().pools
    if batches is None:
        batches = (
            Batches(trials.samples, [])
            if trials.layout == "list" or trials.people is None
            else Batches.of(trials.samples, engine.seed)
        )
        if len(batches.rows) > 1:
            trials = trials.among(
                torch.from_numpy(np.isin(trials.rows.column("subjects"), batches.held.column("subjects")))
            )
    trials, left_out = clean(trials.by_image() if pools else trials, engine.device)
    method, signature = resolve_method(config, trials, scores)
    front_end = FrontEnd(method, replace(signature, sketches=(sketch(batches.samples),)))
    backend = method.build_backend()
    division = fit_front_end(front_end, backend, trials, engine.seed, engine.device)
    method = choose_settings(method, front_end, division.held_out)
    if len(batches.rows) > 1 and not backend.streams:
        warnings.warn(
            f"{method.name} trains on {len(trials.samples):,} of the {len(batches.samples):,} images, to "
            "keep within memory",
            stacklevel=1,
        )
    stream = Stream(batches, front_end, engine.device)
    without_each_part = _fit_backend(backend, division, stream, engine)
    if trials.samples.features is not None and "features" in signature.shapes:
        limit_features(front_end, trials.samples.features, division.parts, without_each_part, method.fmr, engine.seed)
    affine = backend.calibrated and not backend.calibrates_itself
    calibration, figures = calibrate(method, division.parts, without_each_part, backend, affine)
    return Verifier(method, front_end, backend, calibration, figures), sum(stream.left_out.values(), left_out)


def untrained(config: MethodConfig, trials: Trials, scores: Comparisons | None) -> Verifier:
    """The verifier of a method that learns nothing. It scores, but has no thresholds."""
    method, signature = resolve_method(config, trials, scores)
    return Verifier(method, FrontEnd(method, signature), method.build_backend(), Calibration())


def _fit_backend(backend: Backend, division: Division, more: Iterable[Images], engine: Engine) -> Sequence[Backend]:
    """Fits ``backend``, and returns it as fitted without each part."""
    if not backend.learns:
        return [backend] * len(division.parts)
    data = TrainingData.join([each.training_data(backend.context.cosine, engine.seed) for each in division.held_out])
    parts = torch.zeros_like(data.people)
    for number, part in enumerate(division.parts):
        parts[torch.isin(data.people, part.people)] = number
    return backend.cross_fit(replace(data, more=more), parts, engine)
