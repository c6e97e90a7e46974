"""Fitting a method: its matchers, its back end, and its calibration from out-of-fold scores."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends import Backend
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.comparisons import Comparisons
from qfr_torch.data.assembly import define_trials
from qfr_torch.errors import InputError
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.evaluation.summary import summarise
from qfr_torch.samples import Samples
from qfr_torch.training.front import Front, choose_settings, fit_front, gather_evidence, world_rows
from qfr_torch.training.hygiene import LeftOut, clean, warn_of
from qfr_torch.training.recipes import Recipe, load_recipes, settle
from qfr_torch.trials import Trials, deal, permutation
from qfr_torch.verifier import Verifier

DEFAULT_METHOD = "bilinear"
MOST_TRAINING_ROWS = 120_000
_MOST_HELD_OUT_ROWS = 4096
"""A part's pairs grow as the square of its rows, and so many already support a false match rate of one in a million."""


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

    Args:
        method: The name of a file in ``conf/method``, or such a config.
        scores: A black box's scores, to use instead of the embeddings' cosine.
        trials: A trial list, to use instead of every pair.
        options: Any stage's options, such as ``fmr=1e-4``, ``states=4``, ``fit="em"`` or ``matcher="gd"``.
    """
    from qfr_torch.training.lightning import LightningEngine

    (recipe,) = load_recipes([method], options)
    engine = LightningEngine(seed, torch.device(device))
    verifier, left_out = train(recipe, define_trials(samples, scores, trials), scores, engine)
    warn_of(left_out)
    return verifier.to(device)


def train(recipe: Recipe, trials: Trials, scores: Comparisons | None, engine: Engine) -> tuple[Verifier, LeftOut]:
    """Fits ``recipe`` on ``trials``, and names the rows left out. Of ``scores`` it takes only how they were read."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(engine.seed)
        trials, left_out = clean(_affordable(trials, engine.seed))
        verifier = untrained(recipe, trials, scores)
        if verifier.backend.pools:
            trials = trials.by_image()
        # Until the back end is fitted, a blank one lets the stages in front of it run alone.
        backend, verifier.backend = verifier.backend, Backend(verifier.backend.context)
        fronts, parts = _fit_matchers(verifier, backend, trials, engine.seed)
        choose_settings(verifier, fronts)
        backends = _fit_backend(backend, fronts, parts, engine)
        verifier.backend = backend
        _calibrate(verifier, parts, backends, recipe["backend"].get("fmr"))
    verifier.seal()
    return verifier, left_out


def untrained(recipe: Recipe, trials: Trials, scores: Comparisons | None) -> Verifier:
    """The verifier of ``recipe`` before any fit, which can score already if its method learns nothing."""
    verifier = Verifier(*settle(recipe, trials, () if scores is None else scores.matchers))
    if scores is not None and verifier.method.black_boxes:
        verifier.signature.distance, verifier.signature.missing = scores.negated, scores.missing_was
    if not verifier.features.sources:
        verifier.features.fit({}, None, 1)
    return verifier


@dataclass(frozen=True)
class Part:
    """Some ``people``, their ``trials``, and a ``front`` that never saw them, whose own trials include theirs."""

    people: Tensor
    front: Front
    trials: Trials


def _affordable(trials: Trials, seed: int) -> Trials:
    """The trials of randomly drawn people who have ``MOST_TRAINING_ROWS`` together, if there are more."""
    if len(trials.rows) <= MOST_TRAINING_ROWS or trials.layout == "list":
        return trials
    people, sizes = trials.persons.unique(return_counts=True)
    order = permutation(len(people), seed)
    drawn = people[order][sizes[order].cumsum(0) - sizes[order] < MOST_TRAINING_ROWS]
    warnings.warn(f"training on {len(drawn):,} of the {len(people):,} people, to keep within memory", stacklevel=1)
    return trials.among(torch.isin(trials.persons, drawn))


def _fit_matchers(verifier: Verifier, backend: Backend, trials: Trials, seed: int) -> tuple[list[Front], list[Part]]:
    """Fits all that comes before the back end, and returns fronts whose scores are not flattered by that fit."""
    supervised = verifier.whole_gallery or (verifier.projection is not None and verifier.projection.supervised)
    world = world_rows(trials, backend.reads_embeddings, seed) if supervised else None
    development = trials if world is None else trials.among(~world)
    fit_front(verifier, trials if world is None else trials.among(world), development, features=True)
    if supervised and world is None:
        masks = divide_people(trials, backend.most_parts, seed)
        fronts = [Front(deepcopy(verifier), trials.among(mask)) for mask in masks]
        for front, mask in zip(fronts, masks, strict=True):
            fit_front(front.verifier, trials.among(~mask), trials.among(~mask), features=False)
        return fronts, [_part(front.verifier, front.trials, seed) for front in fronts]
    front = Front(deepcopy(verifier), development)
    masks = divide_people(development, backend.most_parts, seed) if backend.learns else [development.persons >= 0]
    if development.clients and verifier.whole_gallery:
        # A gallery of clients stays whole, because its members are each other's rivals.
        return [front], [Part(development.persons[mask].unique(), front, development.probed_by(mask)) for mask in masks]
    return [front], [_part(front.verifier, development.among(mask), seed) for mask in masks]


def _part(verifier: Verifier, trials: Trials, seed: int) -> Part:
    scored = capped(trials, seed)
    return Part(trials.persons.unique(), Front(verifier, scored), scored)


def _fit_backend(backend: Backend, fronts: list[Front], parts: list[Part], engine: Engine) -> list[Backend]:
    """Fits ``backend``, and returns it as fitted without each part."""
    if not backend.learns:
        return [backend] * len(parts)
    gathered = [gather_evidence(front, engine.seed) for front in fronts]
    evidence = gathered[0] if len(gathered) == 1 else Evidence.pool(gathered)
    numbers = sum(number * torch.isin(evidence.people, part.people) for number, part in enumerate(parts))
    return backend.cross_fit(evidence, torch.as_tensor(numbers), engine)


def divide_people(trials: Trials, most: int, seed: int) -> list[Tensor]:
    """Masks of rows that divide the people, each with two people or more and a genuine pair among them."""
    genuine = trials.sample(10**6, 0)
    people, repeated = len(trials.persons.unique()), len(trials.persons[genuine.probes].unique())
    count = min(most, people // 2, repeated)
    if count < 2:
        raise InputError(
            f"a fit needs 4 people or more, 2 of them with a genuine pair, and this one has {people} and {repeated}; "
            "add people, or images of them"
        )
    dealt = deal(trials.persons, count, seed, first=trials.persons[genuine.probes])
    return [dealt == part for part in range(count)]


def capped(trials: Trials, seed: int) -> Trials:
    """The trials of as many people as it is worth scoring every pair of."""
    shares = -(-len(trials.rows) // _MOST_HELD_OUT_ROWS)
    if trials.layout == "list" or shares == 1:
        return trials
    return trials.among(deal(trials.persons, min(shares, len(trials.persons.unique()) // 2 or 1), seed) == 0)


def _calibrate(verifier: Verifier, parts: list[Part], backends: list[Backend], fmr: float | None) -> None:
    """Calibrates on each part's scores by the back end that never saw it, and records them beside the matchers' own."""
    method = verifier.method
    names = [f"raw:{name}" for name in method.black_boxes] or method.matcher_names
    if len(method.black_boxes) == 1 or names == ["cosine"]:
        # The method raw takes pixels through LDA, so the cosine of their principal components is another baseline.
        names = ["raw:pca" if (method.projection or {}).get("name") == "pca" and method.name != "raw" else "raw"]
    scored: dict[str, list[tuple[Distribution, Distribution]]] = {name: [] for name in (*names, method.name)}
    others = []
    for part, backend in zip(parts, backends, strict=True):
        if not len(part.trials):
            continue
        model = deepcopy(part.front.verifier)
        scorer = Scorer(model, part.front.trials)
        for matcher, name in enumerate(names):
            if name != method.name:
                scored[name].append(scorer.distributions(part.trials, matcher))
        model.backend = backend
        scored[method.name].append(Scorer(model, part.front.trials).distributions(part.trials))
        if method.black_boxes or (part.trials.clients and verifier.whole_gallery):
            # The thresholds must also hold for the final back end, which puts tied scores at a level of its own, and
            # for single pairs, whose rivals are not the clients.
            model.backend = verifier.backend if method.black_boxes else backend
            others.append(Scorer(model, replace(part.front.trials, clients=False)).distributions(part.trials)[1])
    pooled = {name: [Distribution.pool(side) for side in zip(*pairs, strict=True)] for name, pairs in scored.items()}
    if not pooled[method.name] or not all(side.total for side in pooled[method.name]):
        raise InputError("training needs both genuine and impostor pairs; add people, or images of them")
    genuine, impostor = pooled.pop(method.name)
    verifier.calibration.fit(genuine, impostor, verifier.calibrated and not verifier.backend.calibrates_itself)
    line = float(verifier.calibration.scale), float(verifier.calibration.shift)
    if others:
        highest = np.maximum(impostor.values, Distribution.pool(others).values)
        verifier.calibration.fit_thresholds(Distribution(highest), *line)
    figures = {name: summarise(first, second, False, fmr) for name, (first, second) in pooled.items()}
    figures[method.name] = summarise(genuine.mapped(*line), impostor.mapped(*line), verifier.calibrated, fmr)
    verifier.held_out = {"methods": figures}
