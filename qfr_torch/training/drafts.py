"""Models that need no genuine pair: of a population, and the drafts by which unlabelled images are first clustered."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import NEEDS_REPEATS, Backend, required
from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.retake import common_defects
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials, deal, permutation
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import places_in_groups
from qfr_torch.people.clustering import find_people
from qfr_torch.people.copies import NEAR_COPY, centred_units, find_copies
from qfr_torch.training.options import MethodConfig, configure
from qfr_torch.training.resolving import resolve_method
from qfr_torch.training.streaming import MOST_HELD

FEWEST_IMAGES = 20
_PARTS = 5
_MOST_SCORED = 3000
"""The pairs of so many people support a false match rate of one in a million."""
_LINKS_TO_LEARN = 1.0
"""The false links that someone who repeats may have in training. It is far more than ``cluster`` allows, since the hard
genuine pairs teach most, and would otherwise count as impostors. Chosen on the packs of ``benchmarks/people.py``."""
FEWEST_IN_A_POPULATION = 80
"""One image each of fewer people cannot support an FMR of 0.1%. A frequent person's other images only seem to."""
_ALL_ALIKE, _MOSTLY_ALONE = 0.4, 0.5
"""A median cosine that one person's photos have in LFW, and the share of clusters to images that those then come to."""
_MOST_COMPARED, _OUTSIDERS = 1000, 30
_LOW_QUANTILES = 0.05, 0.3
"""Even in a library of two people, these quantiles of the outsiders' scores are impostors'."""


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
    """``verifier``, made to cluster any defect as a rare one, unless most of ``samples`` have defects.

    Only true labels could have taught it that two masked faces are two people.
    """
    defects = common_defects(samples.retake) if samples.retake is None or (samples.retake != "").mean() > 0.5 else ()
    verifier.front_end.signature = replace(verifier.front_end.signature, defects=defects)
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
    """A few images of each person ``found``. Of more, a model would take what tells them apart for a nuisance."""
    return found[places_in_groups(found.numbered()) < FEWEST_IN_A_POPULATION // FEWEST_PEOPLE]
