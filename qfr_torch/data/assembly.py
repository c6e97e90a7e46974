"""From samples, a black box's scores and a trial list to the trials that they define."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, require_kind, some
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.names import locate
from qfr_torch.data.pairs import PairList
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import template_rows
from qfr_torch.data.trials import Trials
from qfr_torch.metrics.rates import eer

_WORSE_THAN_CHANCE = 0.55
"""An equal error rate so far above one half is no accident."""


def define_trials(
    samples: Samples | None, scores: Comparisons | None = None, listed: Comparisons | None = None
) -> Trials:
    """The ``listed`` pairs if there is a list; else enrolment × probe if there are roles; else every unordered pair.

    A black box's ``scores`` narrow that to the pairs that they cover.
    """
    for name, value, kind in (
        ("samples", samples, Samples),
        ("scores", scores, Comparisons),
        ("trials", listed, Comparisons),
    ):
        require_kind(name, value, kind, optional=True)
    scores = scores and replace(scores, scores=scores.scores.cpu())
    if scores is None:
        if samples is None:
            raise InputError("there is no data; give data.path= or data.scores=")
        samples = _in_canonical_order(_with_client_templates(samples))
        trials = _every_pair(samples) if listed is None else _listed_pairs(samples, listed, "the trial list")
    elif samples is not None or listed is not None:
        trials = _between_images(_images_in(scores) if samples is None else samples, scores, listed)
    elif scores.probes is not None and scores.gallery is not None:
        trials = _between_people(scores, scores.probes, scores.gallery)
    else:
        first, second = scores.every_pair
        trials = Trials(
            Samples(names=[""]), first, second, "list", given=scores.scores, labels=scores.labels, folds=scores.folds
        )
    _require_labels(trials)
    if scores is not None:
        _check_direction(trials, scores)
    return trials


def listed_ends(listed: Comparisons, probes: Samples, gallery: Samples, where: str) -> tuple[Tensor, Tensor]:
    """For each of the ``listed`` pairs, the rows (T,) that it names among ``probes`` and in ``gallery``."""
    (rows, columns), (first, second) = _ends(listed, probes, gallery, where), listed.every_pair
    return rows[first], columns[second]


def scores_of(listed: Comparisons, scores: Comparisons) -> Comparisons:
    """The ``listed`` pairs with their ``scores``, in whichever order those have them."""
    named = _images_in(scores)
    pairs = listed_ends(listed, named, named, "the trial list")
    given = _either_way(scores, *_ends(scores, named, named, "the scores"), *pairs, len(named))[0]
    return replace(
        scores,
        scores=given,
        probes=named,
        gallery=named,
        pairs=torch.stack(pairs),
        labels=listed.labels,
        folds=listed.folds,
    )


def _require_labels(trials: Trials) -> None:
    if trials.people is None and trials.labels is None:
        raise InputError(
            f"nothing says which pairs of {trials.samples} are genuine; add subjects, name their column with "
            "data.columns.subject=, or give labelled trials="
        )


def _images_in(scores: Comparisons) -> Samples:
    if scores.probes is None or scores.gallery is None:
        raise InputError("these scores name no images, so they go with neither data.path= nor trials=")
    return Samples(names=np.union1d(scores.probes.names, scores.gallery.names))


def _people(rows: Samples) -> Tensor | None:
    return None if rows.subjects is None else rows.numbered()


def _with_client_templates(samples: Samples) -> Samples:
    """In Sadeghi and Kittler's layout, a client's template is the mean of its enrolment images."""
    if samples.templates is not None or samples.groups is None or samples.roles is None or samples.subjects is None:
        return samples
    singles = np.char.add("/", np.arange(len(samples)).astype(str))
    distinct = len(np.unique(samples.names)) == len(samples) and not np.isin(samples.names, samples.subjects).any()
    return samples.replace(
        templates=np.where(samples.roles == "enrol", samples.subjects, samples.names if distinct else singles)
    )


def _in_canonical_order(samples: Samples) -> Samples:
    """By person, and within a person by content, so that the order of a file changes no result."""
    if samples.subjects is None:
        return samples
    content = samples.names if samples.embeddings is None else samples.embeddings[:, 0].cpu().numpy()
    # A template keeps the order of its images, since client thresholds take the first ones for the template.
    return samples[np.lexsort((content if samples.templates is None else samples.templates, samples.subjects))]


def _every_pair(samples: Samples) -> Trials:
    rows = template_rows(samples)
    people, everyone = _people(rows), torch.arange(len(rows))
    if not rows.has_sides:
        return Trials(samples, everyone, everyone, "triangle", people)
    probes, gallery = everyone[rows.roles == "probe"], everyone[rows.roles == "enrol"]
    clients = people is not None and len(people[gallery].unique()) == len(gallery)
    return Trials(samples, probes, gallery, "grid", people, clients=clients)


def _ends(comparisons: Comparisons, probes: Samples, gallery: Samples, where: str) -> tuple[Tensor, Tensor]:
    if comparisons.probes is None or comparisons.gallery is None:
        raise InputError(f"{where}: no images are named")
    return locate(comparisons.probes.names, probes, where), locate(comparisons.gallery.names, gallery, where)


def _listed_pairs(samples: Samples, listed: Comparisons, where: str) -> Trials:
    rows = template_rows(samples)
    return Trials(
        samples,
        *listed_ends(listed, rows, rows, where),
        "list",
        _people(rows),
        labels=listed.labels,
        folds=listed.folds,
    )


def _between_people(scores: Comparisons, probes: Samples, gallery: Samples) -> Trials:
    """Scores alone, whose labels are people."""
    if scores.pairs is not None and probes.subjects is None and scores.labels is None:
        raise InputError(
            "these scores name images, not people; add data.path= with their subjects, or labelled trials="
        )
    if scores.pairs is None and probes.subjects is None and _is_symmetric(scores, probes, gallery):
        raise InputError(
            "this score matrix is symmetric, so it compares images with themselves and its labels are not people; "
            "add data.path= with a table of each image's name and subject"
        )
    named = scores.pairs is None or probes.subjects is not None
    sides = [
        Samples(
            names=side.names,
            subjects=side.names if named and side.subjects is None else side.subjects,
            roles=[role] * len(side),
        )
        for side, role in ((probes, "probe"), (gallery, "enrol"))
    ]
    if scores.pairs is not None:
        samples, (first, second) = Samples.concatenate(sides), scores.pairs
        return Trials(
            samples,
            first,
            second + len(probes),
            "list",
            _people(samples),
            scores.scores,
            scores.labels,
            folds=scores.folds,
        )
    rows, columns = (np.argsort(side.column("subjects"), kind="stable") for side in sides)
    trials = _every_pair(Samples.concatenate([sides[0][rows], sides[1][columns]]))
    return replace(trials, given=scores.scores[:, rows][:, :, columns])


def _is_symmetric(scores: Comparisons, probes: Samples, gallery: Samples) -> bool:
    if len(probes) != len(gallery) or (np.sort(probes.names) != np.sort(gallery.names)).any():
        return False
    matrix = scores.scores[0][probes.names.argsort(kind="stable")][:, gallery.names.argsort(kind="stable")]
    both = matrix.isfinite() & matrix.T.isfinite()
    return torch.allclose(matrix[both], matrix.T[both], rtol=1e-4)


def _between_images(samples: Samples, scores: Comparisons, listed: Comparisons | None) -> Trials:
    """Scores whose labels are the names of ``samples``."""
    samples = _in_canonical_order(samples.replace(templates=None))
    probes, gallery = _ends(scores, samples, samples, "the scores")
    scored = torch.cat([probes, gallery]).unique()
    if listed is None and len(scored) < len(samples):
        warnings.warn(f"left out, having no scores: {some(np.delete(samples.names, scored))}", stacklevel=1)
        samples = samples[scored]
        probes = torch.searchsorted(scored, probes)
        gallery = torch.searchsorted(scored, gallery)
    trials = _every_pair(samples)
    if listed is not None:
        trials = _listed_pairs(samples, listed, "the trial list")
    elif scores.pairs is not None or (
        trials.layout == "triangle" and len(scored) < len(probes) + len(gallery) < 2 * len(scored)
    ):
        trials = replace(_listed_pairs(samples, scores, "the scores"), given=scores.scores.flatten(1))
        _require_labels(trials)
        trials = trials.only(trials.probes != trials.gallery)
        return trials.listing(_respecting_roles(trials.pairs, samples)) if samples.has_sides else trials
    elif trials.layout == "triangle" and len(probes) + len(gallery) == len(scored):
        trials = replace(trials, probes=probes.sort().values, gallery=gallery.sort().values, layout="grid")
    first, second = (
        (trials.probes, trials.gallery) if trials.layout == "list" else (trials.probes[:, None], trials.gallery)
    )
    forward, backward = _either_way(scores, probes, gallery, first, second, len(samples))
    # An unordered pair has one score, so both orders of an asymmetric matcher are averaged.
    return replace(trials, given=(forward + backward) / 2 if trials.layout == "triangle" else forward)


def _either_way(
    scores: Comparisons, probes: Tensor, gallery: Tensor, first: Tensor, second: Tensor, images: int
) -> tuple[Tensor, Tensor]:
    """:func:`_look_up` in both orders, each of which stands in for the other where that has no score."""
    forward, backward = (
        _look_up(scores, probes, gallery, *pair, images) for pair in ((first, second), (second, first))
    )
    return forward.where(forward.isfinite(), backward), backward.where(backward.isfinite(), forward)


def _respecting_roles(pairs: PairList, samples: Samples) -> PairList:
    """The ``pairs`` of a probe and an enrolment image, in that order."""
    probe, enrolled = torch.from_numpy(samples.roles == "probe"), torch.from_numpy(samples.roles == "enrol")
    first, second = pairs.rows.where(probe[pairs.probes, None], pairs.rows.flip(1)).T
    return replace(pairs, probes=first, gallery=second)[probe[first] & enrolled[second]]


def _look_up(
    scores: Comparisons, probes: Tensor, gallery: Tensor, first: Tensor, second: Tensor, images: int
) -> Tensor:
    """The scores (K, ...) of the images ``first`` against ``second``, given where the scores' own labels lie."""
    if scores.pairs is None:
        row, column = (
            torch.full((images,), -1).index_put_((side,), torch.arange(len(side))) for side in (probes, gallery)
        )
        return scores.scores[:, row[first], column[second]].where((row[first] >= 0) & (column[second] >= 0), torch.nan)
    keys, order = (probes[scores.pairs[0]] * images + gallery[scores.pairs[1]]).sort()
    places = torch.searchsorted(keys, first * images + second).clamp_max(len(keys) - 1)
    return scores.scores[:, order[places]].where(keys[places] == first * images + second, torch.nan)


def _check_direction(trials: Trials, scores: Comparisons) -> None:
    drawn = trials.sample(20_000, 20_000)
    for matcher, values in zip(scores.matchers, drawn.scores.T, strict=True):
        classes = drawn.scored(values)[~values.isnan()].classes
        if all(map(len, classes)) and eer(*classes) > _WORSE_THAN_CHANCE:
            remedy = "they are no distances: leave out" if scores.negated else "they are distances: set"
            raise InputError(
                f"the scores of {matcher!r} run the wrong way, so it seems that {remedy} data.distance=true"
                + "; or else data.columns.label= and data.columns.genuine= say how to read the labels"
                * (scores.labels is not None)
            )
