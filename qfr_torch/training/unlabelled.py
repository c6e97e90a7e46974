"""Training where nobody, or only a few, are named: finding who is who, and learning from the people who repeat."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch

from qfr_torch.backends.engine import Engine
from qfr_torch.base.errors import InputError, some
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import permutation
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import places_in_groups
from qfr_torch.numerics.precision import full_precision
from qfr_torch.training import drafts
from qfr_torch.training.cleaning import LeftOut, surplus
from qfr_torch.training.options import DEFAULT_METHOD, MethodConfig, configure
from qfr_torch.training.supervised import train

_MOST_CLUSTERED = 200_000
"""Clustering compares every pair, which takes minutes at this size."""
_REPEATED_SHARE = 0.25
"""This share of the images must repeat someone. With less, the mates that are found are only those of good photos, and
teach that a poor one never matches. Chosen on LFW with degraded photos."""
_FREQUENT = 5
"""A person with so many different photos is a frequent one."""
_FEWEST_VOUCHING = 4
"""So many labelled people with several photos are learnt from, however few of the other images repeat."""
_ENOUGH_NAMED, _FEW_UNNAMED = 100, 0.1
"""So many people support the usual rates by themselves. Fewer are helped by more than this share of unnamed images."""


@dataclass(frozen=True)
class Assumed:
    """What training took for true of so many usable ``images``, of which some were ``labelled``.

    Attributes:
        people, repeating: How many different people they show, and how many of those have several photos.
        learnt_from_repeats: Whether those were enough to learn from.
    """

    images: int
    labelled: int
    people: int
    repeating: int
    learnt_from_repeats: bool

    def __str__(self) -> str:
        if self.labelled == self.images:
            found = f"The {self.images:,} images show {self.people:,} people"
        else:
            labels = f"Only {self.labelled:,} of the" if self.labelled else "None of the"
            found = f"{labels} {self.images:,} images are labelled, so they were clustered, into {self.people:,} people"
        learnt = (
            f"It learnt from the {self.repeating:,} who repeat"
            if self.learnt_from_repeats
            else "Too few of them repeat, so it learnt only how the population varies"
        )
        return (
            f"{found}. {learnt}, and set its thresholds from the pairs of different people. No error rate was "
            "measured, and its scores are not likelihood ratios."
        )


def lacks_labels(samples: Samples) -> bool:
    """Whether the images without a subject have much to add, or the subjects give hardly a genuine pair."""
    usable = ~samples.failed.numpy()
    if samples.subjects is None:
        return True
    sizes = np.unique(samples.subjects[usable & (samples.subjects != "")], return_counts=True)[1]
    if usable.sum() < drafts.FEWEST_IMAGES:
        return False
    unnamed = 1 - sizes.sum() / usable.sum()
    return bool((sizes > 1).sum() < 2 or unnamed > (_FEW_UNNAMED if len(sizes) < _ENOUGH_NAMED else 0.5))


def labelled_rows(samples: Samples) -> Samples:
    """``samples`` without the few that have no subject, which a warning names."""
    if samples.subjects is None or not (blank := samples.subjects == "").any():
        return samples
    warnings.warn(f"left out of training, having no subject: {some(samples.names[blank], 10)}", stacklevel=1)
    return samples[~blank]


@full_precision()
@torch.inference_mode(False)
def train_without_labels(config: MethodConfig, samples: Samples, engine: Engine) -> tuple[Verifier, LeftOut, Assumed]:
    """Trains on the people that clustering finds, or else on the population."""
    left_out = LeftOut(samples.names[samples.failed.numpy()].tolist(), [], [], [], [])
    samples = _usable(samples, engine.seed)
    labelled = 0 if samples.subjects is None else int((samples.subjects != "").sum())
    found, repeats = samples, False
    if labelled < len(samples):
        verifier, found, repeats = _first_model(samples, engine)
        found = drafts.with_people(verifier, samples, to_learn_from=True) if repeats else found
    sizes = (people := found.numbered()).bincount()
    if repeats:
        verifier, cleaned = _on_guesses(config, found, engine)
        left_out = replace(left_out, repeats=cleaned.repeats)
    else:
        if len(sizes) < drafts.FEWEST_IN_A_POPULATION and sizes.max() >= _FREQUENT:
            raise InputError(
                f"these images are mostly of a few people, about {len(sizes)}; without labels, training needs "
                f"{drafts.FEWEST_IN_A_POPULATION} people, or {FEWEST_PEOPLE} who each have several photos. Add people, "
                "or give subjects"
            )
        # Even a few images would whiten away some of what tells a frequent person apart.
        kept = (sizes[people] < _FREQUENT) | (places_in_groups(people) == 0)
        verifier = drafts.fit_population(config, found[kept], engine.seed)
    return verifier, left_out, Assumed(len(samples), labelled, len(sizes), int((sizes > 1).sum()), repeats)


@full_precision()
@torch.inference_mode(False)
def model_to_cluster_by(samples: Samples, engine: Engine) -> Verifier:
    """The model by which training without labels would cluster ``samples``."""
    samples = _usable(samples.replace(subjects=None, roles=None), engine.seed)
    return _first_model(samples, engine)[0]


def _first_model(samples: Samples, engine: Engine) -> tuple[Verifier, Samples, bool]:
    """The best model to cluster ``samples`` by; those of them that are surely placed; and whether enough people repeat.

    The cosine finds the frequent people. With those thinned out, a model of the population does better, and if that
    finds many who repeat, a model that is trained on them does better still.
    """
    verifier = drafts.draft("raw", samples, engine.seed, engine.device)
    found = drafts.with_people(verifier, samples)
    drafts.require_variety(found, samples)
    if len(found.numbered().unique()) >= drafts.FEWEST_IN_A_POPULATION:
        verifier = drafts.draft(DEFAULT_METHOD, drafts.population_of(found), engine.seed, engine.device)
        found = drafts.with_people(verifier, samples)
    repeats = _people_repeat(found, samples)
    if repeats:
        (default,) = configure([DEFAULT_METHOD], {})
        trained, _ = _on_guesses(default, drafts.with_people(verifier, samples, to_learn_from=True), engine.unwatched())
        verifier = drafts.wary_of_defects(trained, samples).to(engine.device)
    return verifier, found, repeats


def _on_guesses(config: MethodConfig, found: Samples, engine: Engine) -> tuple[Verifier, LeftOut]:
    """Trains on clusters. The error rates that they would give are not kept."""
    config = replace(config, method=replace(config.method, labelled=False))
    verifier, left_out = train(config, define_trials(found), None, engine)
    verifier.held_out = {}
    return verifier, left_out


def _usable(samples: Samples, seed: int) -> Samples:
    drawn = permutation(len(samples), seed).numpy()
    usable = drawn[~samples.failed.numpy()[drawn]]
    if len(usable) < drafts.FEWEST_IMAGES:
        raise InputError(
            f"without labels, training needs {drafts.FEWEST_IMAGES} usable images, and has {len(usable)}; add images"
        )
    if len(usable) > _MOST_CLUSTERED:
        warnings.warn(f"without labels, training takes {_MOST_CLUSTERED:,} of the {len(usable):,} images", stacklevel=1)
    return samples[np.sort(usable[:_MOST_CLUSTERED])].replace(templates=None, groups=None)


def _people_repeat(found: Samples, given: Samples) -> bool:
    """Whether enough of the people ``found`` have several photos: more than by chance, or under ``given`` labels."""
    people = found.numbered()
    sizes = people[~surplus(people)].bincount()
    named = np.empty(0) if given.subjects is None else given.subjects[given.subjects != ""]
    vouched = (np.unique(named, return_counts=True)[1] > 1).sum() >= _FEWEST_VOUCHING
    return bool(vouched or ((sizes > 1).sum() >= FEWEST_PEOPLE and len(sizes) <= (1 - _REPEATED_SHARE) * sizes.sum()))
