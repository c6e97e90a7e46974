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
from qfr_torch.metrics.unlabelled import FEWEST_PEOPLE
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import full_precision
from qfr_torch.people.clustering import find_people
from qfr_torch.people.repeats import earlier_cosines
from qfr_torch.people.vectors import unit_vectors
from qfr_torch.training.cleaning import LeftOut
from qfr_torch.training.drafts import cosines, draft, some_of
from qfr_torch.training.method_files import DEFAULT_METHOD
from qfr_torch.training.options import MethodConfig, configure
from qfr_torch.training.population import FEWEST_IMAGES, fit_population
from qfr_torch.training.supervised import train

_MOST_CLUSTERED = 200_000
"""Clustering compares every pair, which takes minutes at this size."""
_TO_COUNT, _TO_LEARN = 0.02, 0.3
"""The false links that an image may expect. To tell whether people repeat, hardly any: each would hide a false match
from the thresholds. To learn from them, more than ``cluster`` allows, since the hard genuine pairs teach most."""
_FEWEST_REPEATING, _REPEATED_SHARE = 4, 0.25
"""So many people, and such a share of the images, must repeat. With less, the mates that are found are only those of
good photos, and teach that a poor one never matches."""
_ENOUGH_NAMED, _FEW_UNNAMED = 100, 0.1
"""So many people support the usual rates by themselves. Fewer are helped by more than this share of unnamed images."""
_ALL_ALIKE = 0.4
"""A median cosine that one person's photos have, and under some networks strangers too."""
_PLACEHOLDERS = ("-1", "-1.0", "?", "unknown", "Unknown", "UNKNOWN", "unlabeled", "unlabelled")
_COPY = 0.9
"""The centred cosine from which two images are taken for versions of one photo, which teach nothing of a person."""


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


def without_placeholders(samples: Samples) -> Samples:
    """``samples`` with a blank for each subject that only says that there is none, such as ``-1`` or ``unknown``."""
    if samples.subjects is None or not (nobody := np.isin(samples.subjects, _PLACEHOLDERS)).any():
        return samples
    warnings.warn(f"the subject {some(np.unique(samples.subjects[nobody]))} is taken for no label", stacklevel=1)
    return samples.replace(subjects=np.where(nobody, "", samples.subjects))


def lacks_labels(samples: Samples) -> bool:
    """Whether the images without a subject have much to add, or the subjects give hardly a genuine pair."""
    usable = ~samples.failed.numpy()
    if samples.subjects is None:
        return True
    sizes = np.unique(samples.subjects[usable & (samples.subjects != "")], return_counts=True)[1]
    if usable.sum() < FEWEST_IMAGES:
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
    """Trains on the people that :func:`guess_people` finds, or else on the population."""
    left_out = LeftOut(samples.names[samples.failed.numpy()].tolist(), [], [], [], [])
    samples = _usable(samples, engine.seed)
    labelled = 0 if samples.subjects is None else int((samples.subjects != "").sum())
    found, repeats = (samples, False) if labelled == len(samples) else guess_people(samples, engine)
    if repeats:
        verifier, cleaned = _on_guesses(config, found, engine)
        left_out = replace(left_out, repeats=cleaned.repeats)
    else:
        verifier = fit_population(config, found, engine.seed)
    sizes = found.numbered().bincount()
    return verifier, left_out, Assumed(len(samples), labelled, len(sizes), int((sizes > 1).sum()), repeats)


def guess_people(samples: Samples, engine: Engine) -> tuple[Samples, bool]:
    """The usable ``samples`` that can be placed, with clusters as subjects; and whether enough of those repeat."""
    verifier, found, repeats = _first_model(samples, engine)
    return _with_people(verifier, samples, _TO_LEARN) if repeats else found, repeats


@full_precision()
@torch.inference_mode(False)
def model_to_cluster_by(samples: Samples, engine: Engine) -> Verifier:
    """The model by which training without labels would cluster ``samples``."""
    samples = _usable(samples.replace(subjects=None, roles=None), engine.seed)
    verifier, found, _ = _first_model(samples, engine)
    if len(found.numbered().unique()) > 0.8 * len(samples) and cosines(some_of(samples)).median() > _ALL_ALIKE:
        raise InputError(
            "these faces are all alike, and may be one person or all different; name a model with checkpoint="
        )
    return verifier


def _first_model(samples: Samples, engine: Engine) -> tuple[Verifier, Samples, bool]:
    """A model of the people that the :func:`draft` finds, if many repeat; those people; and whether enough repeat."""
    verifier = draft(samples, engine.seed, engine.device)
    found = _with_people(verifier, samples, _TO_COUNT)
    repeats = _people_repeat(found, samples)
    if repeats and (found.numbered().bincount() > 1).sum() >= FEWEST_PEOPLE:
        (default,) = configure([DEFAULT_METHOD], {})
        guessed = _with_people(verifier, samples, _TO_LEARN)
        verifier = _on_guesses(default, guessed, engine.unwatched())[0].to(engine.device)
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
    if len(usable) < FEWEST_IMAGES:
        raise InputError(
            f"without labels, training needs {FEWEST_IMAGES} usable images, and has {len(usable)}; add images"
        )
    if len(usable) > _MOST_CLUSTERED:
        warnings.warn(f"without labels, training takes {_MOST_CLUSTERED:,} of the {len(usable):,} images", stacklevel=1)
    return samples[np.sort(usable[:_MOST_CLUSTERED])].replace(templates=None, groups=None)


def _with_people(verifier: Verifier, samples: Samples, false_links: float) -> Samples:
    """The images that ``verifier`` can place, with their clusters as subjects."""
    people = find_people(Scorer.of(verifier), samples, false_links)
    return samples.replace(subjects=people)[people >= 0]


def _people_repeat(found: Samples, given: Samples) -> bool:
    """Whether enough of the people ``found`` have different photos: more than by chance, or under ``given`` labels."""
    trials = define_trials(found.replace(roles=None))
    vectors, people = unit_vectors(trials), trials.known_people
    assert vectors is not None
    nearest = earlier_cosines(vectors, people)
    anew = people[(nearest >= -1) & (nearest < _COPY)]
    named = np.empty(0) if given.subjects is None else given.subjects[given.subjects != ""]
    vouched = bool((np.unique(named, return_counts=True)[1] > 1).sum() >= _FEWEST_REPEATING)
    return len(anew.unique()) >= _FEWEST_REPEATING and (vouched or len(anew) >= _REPEATED_SHARE * len(people))
