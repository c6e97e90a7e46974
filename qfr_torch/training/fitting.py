"""``fit``, which trains with labels or without."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from qfr_torch.backends.engine import Engine
from qfr_torch.base.errors import require_kind
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples, without_placeholders
from qfr_torch.model.verifier import Verifier
from qfr_torch.training.cleaning import LeftOut
from qfr_torch.training.options import DEFAULT_METHOD, MethodConfig, configure
from qfr_torch.training.resolving import check_methods
from qfr_torch.training.streaming import MOST_HELD, Batches
from qfr_torch.training.supervised import train
from qfr_torch.training.unlabelled import Assumed, labelled_rows, lacks_labels, train_without_labels


class Trained(NamedTuple):
    """A ``verifier``, the images ``left_out`` of its training, and what was ``assumed`` where labels were lacking."""

    verifier: Verifier
    left_out: LeftOut
    assumed: Assumed | None = None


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
    """Fits a method, and calibrates it on people held out inside the fit.

    Samples without subjects, or with few, are clustered into people first, and a warning says what was assumed. It runs
    in this process alone, and leaves torch's global generator and settings as they are.

    Args:
        method: The name of a file in ``conf/method``, or such a config.
        scores: A black box's scores, to use instead of the embeddings' cosine.
        trials: A trial list, to use instead of every pair.
        options: Any stage's options, such as ``fmr=1e-4``, ``states=4``, ``fit="em"`` or ``matcher="gd"``.
    """
    from qfr_torch.training.lightning import LightningEngine

    (config,) = configure([method], options)
    require_kind("samples", samples, Samples, optional=True)
    engine = LightningEngine(seed, torch.device(device))
    if samples is not None and scores is None and trials is None:
        trained = train_on_samples(config, options, samples, engine)
    else:
        defined = define_trials(samples, scores, trials)
        check_methods([config], options, defined, scores)
        trained = Trained(*train(config, defined, scores, engine))
    trained.left_out.warn()
    if trained.assumed is not None:
        warnings.warn(str(trained.assumed), stacklevel=2)
    return trained.verifier.to(device)


def train_on_samples(config: MethodConfig, options: Mapping[str, Any], samples: Samples, engine: Engine) -> Trained:
    """Trains on every pair of ``samples``, by their subjects if those suffice. ``config`` was made with ``options``."""
    if lacks_labels(samples := without_placeholders(samples)):
        few = samples[:MOST_HELD].replace(templates=None)
        check_methods([config], options, define_trials(few.replace(subjects=np.arange(len(few)))), None)
        return Trained(*train_without_labels(config, samples, engine))
    batches = Batches.of(labelled_rows(samples), engine.seed)
    trials = define_trials(batches.held)
    check_methods([config], options, trials, None)
    return Trained(*train(config, trials, None, engine, batches))
