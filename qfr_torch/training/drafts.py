"""First models to cluster by, before anything is known of who is who."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import torch
import torch.nn.functional as F

from qfr_torch.backends.base import required
from qfr_torch.base.errors import InputError
from qfr_torch.data.retake import common_defects
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import permutation
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import places_in_groups
from qfr_torch.people.clustering import find_people
from qfr_torch.people.copies import NEAR_COPY, find_copies
from qfr_torch.people.vectors import centred_units
from qfr_torch.training.options import configure
from qfr_torch.training.population import fit_population

_LINKS_TO_LEARN = 1.0
"""The false links that someone who repeats may have in training. It is far more than ``cluster`` allows, since the hard
genuine pairs teach most, and would otherwise count as impostors. Chosen on the packs of ``benchmarks/people.py``."""
FEWEST_IN_A_POPULATION = 100
_ALL_ALIKE, _MOSTLY_ALONE = 0.4, 0.5
"""A median cosine that one person's photos have in LFW, and the share of clusters to images that those then come to."""
_MOST_COMPARED, _OUTSIDERS = 1000, 30
_LOW_QUANTILES = 0.05, 0.3
"""Even in a library of two people, these quantiles of the outsiders' scores are impostors'."""


def draft(method: str, samples: Samples, seed: int, device: torch.device) -> Verifier:
    """A model of usable ``samples`` that takes them all for different people, with a guess at its thresholds.

    Those are a Gaussian's, through the low scores among a few outsiders, each the image least like those before it, so
    that no one person has most of them. Clustering then raises them, with the images as the cohort.
    """
    (config,) = configure([method], {})
    verifier = fit_population(config, samples.replace(subjects=np.arange(len(samples)), roles=None), seed)
    few = samples[permutation(len(samples), seed)[:_MOST_COMPARED]]
    scores, outsiders = verifier.score(few, few), [0]
    while len(outsiders) < min(_OUTSIDERS, len(few)):
        outsiders.append(int(scores[outsiders].amax(0).index_fill_(0, torch.tensor(outsiders), torch.inf).argmin()))
    low, high = np.nanquantile(scores.fill_diagonal_(torch.nan)[outsiders][:, outsiders], _LOW_QUANTILES).tolist()
    first, second = map(NormalDist().inv_cdf, _LOW_QUANTILES)
    deviates = torch.special.ndtri(torch.linspace(0, 1, 10**5, dtype=torch.float64)[1:-1])
    verifier.calibration.fit_thresholds(Distribution(low + (deviates - first) * (high - low) / (second - first)))
    return wary_of_defects(verifier, samples).to(device)


def wary_of_defects(verifier: Verifier, samples: Samples) -> Verifier:
    """``verifier``, made to cluster any defect as a rare one unless most of ``samples`` have it.

    Only true labels could have taught it that two masked faces are two people.
    """
    verifier.front_end.signature = replace(verifier.front_end.signature, defects=common_defects(samples.retake, 0.5))
    return verifier


def with_people(verifier: Verifier, samples: Samples, to_learn_from: bool = False) -> Samples:
    """The images that ``verifier`` can place, with their clusters as subjects, and without any near copies.

    If they are ``to_learn_from``, the people who repeat take in more images. Strangers still do not pair off.
    """
    people = torch.from_numpy(find_people(Scorer.of(verifier), samples))
    kept = (find_copies(centred_units(samples), NEAR_COPY, people) == torch.arange(len(people))) & (people >= 0)
    samples, people = samples[kept], people[kept]
    if to_learn_from and len(people):
        wider = torch.from_numpy(find_people(Scorer.of(verifier), samples, _LINKS_TO_LEARN))
        repeating = torch.isin(wider, wider[(people.bincount()[people] > 1) & (wider >= 0)])
        people = people.where(~repeating, wider + int(people.max()) + 1)
    return samples.replace(subjects=people)


def require_variety(found: Samples, given: Samples) -> None:
    """Refuses images that the cosine has ``found`` to be of many people, but that may well be of one.

    Only a model can tell: one person's photos are all alike, but under some networks so are strangers'. Nothing
    need be told if the ``given`` samples all have subjects.
    """
    if found.are_pixels or (given.subjects is not None and (given.subjects != "").all()):
        return
    units = F.normalize(required(found[:: -(-len(found) // _MOST_COMPARED)].embeddings).float())
    sizes = found.numbered().bincount()
    if len(sizes) > _MOSTLY_ALONE * len(found) and (units @ units.T).median() > _ALL_ALIKE:
        raise InputError(
            "these faces are all alike, and may be one person or all different; give each image a subject, or to "
            "cluster them, name a model with checkpoint="
        )


def population_of(found: Samples) -> Samples:
    """One image of each person ``found``, and if they are few, some more of each.

    A model of the population would take what tells the frequent people apart for a nuisance.
    """
    places = places_in_groups(found.numbered())
    rows = places.argsort(stable=True)[: max(int((places == 0).sum()), FEWEST_IN_A_POPULATION)]
    return found[rows[places[rows] < FEWEST_IN_A_POPULATION // FEWEST_PEOPLE].sort().values]
