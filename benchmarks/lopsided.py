"""Jobs as people bring them: a few frequent people among strangers, who may have been filmed. Prints Markdown tables.

    python -m benchmarks.lopsided [TABLE ...]

``QFR_DATA`` names the research data. The model is trained on half of LFW's people, and the jobs come from the rest.
"""

import warnings
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.bilinear_service import FMR, Rows, places, print_tables
from benchmarks.elsewhere import pack, shaken
from benchmarks.people import bcubed_error
from qfr_torch import InputError, Samples, Verifier, adapt, cluster, fit
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.unlabelled import model_to_cluster_by

JOBS = 200
FPIR = 0.01
GALLERIES = list(product(("alone", "among 40"), ("templates", "several entries")))
_ENROLLED = 3


class Job(NamedTuple):
    """The photos of the ``frequent`` people, those of the ``strangers``, and three each of some ``others`` to enrol."""

    frequent: Samples
    strangers: Samples
    others: Samples
    filmed: bool

    @property
    def images(self) -> Samples:
        return Samples.concatenate([self.frequent, self.strangers])


@cache
def model_and_pool(name: str = "lfw_photos") -> tuple[Verifier, Samples]:
    """A model of half of a pack's people, and the other half."""
    trained = pack(name).numbered() % 2 == 0
    return fit(pack(name)[trained]), pack(name)[~trained]


def draw(pool: Samples, seed: int) -> Job:
    """1 to 12 people with 10 to 50 photos each, and 0 to 400 strangers, who in every other job have 30 near copies."""
    generator, people, place = np.random.default_rng(seed), pool.numbered().numpy(), places(pool, seed)
    sizes, order = np.bincount(people), generator.permutation(people.max() + 1)
    frequent = order[sizes[order] >= 10][: generator.integers(1, 13)]
    others = order[(sizes[order] >= _ENROLLED) & ~np.isin(order, frequent)][: 40 - len(frequent)]
    strangers = order[~np.isin(order, [*frequent, *others])][: generator.choice([0, 10, 30, 100, 200, 400])]
    photos = generator.integers(10, 51, len(sizes))[people]
    passing = pool[np.isin(people, strangers) & (place == 0)]
    return Job(
        pool[np.isin(people, frequent) & (place < photos)],
        shaken(passing, 30, 0.2) if seed % 2 else passing,
        pool[np.isin(people, others) & (place < _ENROLLED)],
        filmed=bool(seed % 2),
    )


def watch(verifier: Verifier, job: Job, among: str, kind: str) -> tuple[float, int, int]:
    """The mates found, as a share of those that training's threshold finds; the false alarms; and the strangers."""
    enrolled = places(job.frequent) < _ENROLLED
    gallery = Samples.concatenate([job.frequent[enrolled], *[job.others] * (among != "alone")])
    gallery = verifier.enrol(gallery.replace(templates=gallery.subjects if kind == "templates" else None))
    probes = Samples.concatenate([job.frequent[~enrolled], job.strangers])
    found = verifier.identify(probes.replace(subjects=None), gallery, FPIR)
    passing = found.scores.numpy() >= verifier.threshold(fpir=FPIR, gallery_size=len(gallery))
    plain = passing & (gallery.people[found.places] == probes.subjects)
    alarms = found.people[(~enrolled).sum() :] != ""
    return (found.people == probes.subjects).sum() / plain.sum(), alarms.sum(), len(alarms)


def genuine_matches(verifier: Verifier, job: Job, cohort: Samples | None = None) -> float:
    """The share of the frequent people's pairs that ``verify`` matches."""
    first, second = np.nonzero(np.triu(np.equal.outer(job.frequent.subjects, job.frequent.subjects), 1))
    return (verifier.verify(job.frequent[first], job.frequent[second], cohort=cohort).outcomes == "match").mean()


def kept(verifier: Verifier, job: Job, make: Callable[[Samples], Verifier]) -> tuple[float, float]:
    """For a model made of the job without labels: the genuine matches as a share of ``verifier``'s, and the FMR among
    the other people as a multiple of its target. Both are NaN if it is refused."""
    try:
        made = make(job.images.replace(subjects=None))
        threshold = made.threshold(FMR)
    except InputError:
        if len(np.unique(job.images.subjects)) >= 100:
            raise
        return np.nan, np.nan
    impostor = made.score(job.others, job.others)[np.not_equal.outer(job.others.subjects, job.others.subjects)]
    return genuine_matches(made, job) / genuine_matches(verifier, job), float(
        (impostor >= threshold).float().mean() / FMR
    )


def jobs(pool: Samples) -> list[Job]:
    return [draw(pool, seed) for seed in range(JOBS)]


def watch_lists() -> Rows:
    """`identify` at an FPIR of 1%. Mates found are a share of those that training's threshold finds"""
    yield ["enrolled", "as", "mates found: mean", "worst job", "FPIR ÷ target: strangers' photos", "their frames"]
    verifier, pool = model_and_pool()
    filmed = np.array([job.filmed for job in jobs(pool)])
    for gallery in GALLERIES:
        found, alarms, strangers = np.array([watch(verifier, job, *gallery) for job in jobs(pool)]).T
        rates = [alarms[kind].sum() / strangers[kind].sum() / FPIR for kind in (~filmed, filmed)]
        yield [*gallery, found.mean(), found.min(), *rates]


def thresholds() -> Rows:
    """Thresholds from the job, without labels. Genuine matches are a share of those of the trained model"""
    yield ["by", "genuine matches: mean", "worst job", "FMR ÷ target: mean", "jobs refused"]
    verifier, pool = model_and_pool()
    shares = [genuine_matches(verifier, job, job.images) / genuine_matches(verifier, job) for job in jobs(pool)]
    yield ["a cohort", np.mean(shares), np.min(shares), "at most training's", 0]
    for name, make in (("`adapt`", lambda images: adapt(verifier, images)), ("`fit`", fit)):
        shares, rates = np.array([kept(verifier, job, make) for job in jobs(pool)]).T
        yield [name, np.nanmean(shares), np.nanmin(shares), np.nanmean(rates), int(np.isnan(shares).sum())]


def f_measure(verifier: Verifier | None, job: Job) -> float:
    """BCubed F of ``cluster``; without a ``verifier``, as ``qfr cluster`` does it. NaN if that is refused."""
    images = job.images.replace(subjects=None)
    try:
        return 1 - bcubed_error(
            job.images.subjects, cluster(verifier or model_to_cluster_by(images, LightningEngine()), images)
        )
    except InputError:
        return np.nan


def libraries() -> Rows:
    """BCubed F of `cluster`"""
    yield ["model", "mean", "worst job", "jobs under 0.99", "jobs refused"]
    verifier, pool = model_and_pool()
    for name, model in (("a checkpoint", verifier), ("none", None)):
        found = np.array([f_measure(model, job) for job in jobs(pool)])
        yield [name, np.nanmean(found), np.nanmin(found), int((found < 0.99).sum()), int(np.isnan(found).sum())]


def few_training_photos() -> Rows:
    """Genuine pairs of other people under models of 300 photos, over five draws; in per cent"""
    yield ["training photos", "matched", "inconclusive: mean", "worst draw"]
    pool, people = pack("lfw_photos"), pack("lfw_photos").numbered().numpy()
    for photos in (2, 4, 10):
        shares = []
        for seed in range(5):
            place = places(pool, seed)
            trained = np.isin(
                people, np.random.default_rng(seed).permutation(people[place == photos - 1])[: 300 // photos]
            )
            tested = pool[~trained & np.isin(people, people[place == 1]) & (place < 2)]
            tested = tested[np.argsort(tested.subjects)]
            outcomes = fit(pool[trained & (place < photos)]).verify(tested[::2], tested[1::2]).outcomes
            shares.append([100 * (outcomes == each).mean() for each in ("match", "inconclusive")])
        yield [f"{300 // photos} people × {photos}", *np.mean(shares, 0), np.max(shares, 0)[1]]


def adult_groups() -> Rows:
    """Strangers of one group of UTKFace's adults, under the model of LFW; in per cent of their pairs"""
    yield ["group", "photos", "inconclusive", "matched"]
    verifier, adults = model_and_pool()[0], pack("utk")[pack("utk").extra["age"] >= 18]
    for column in ("race", "sex"):
        for group in np.unique(adults.extra[column]):
            faces = adults[adults.extra[column] == group]
            first, second = np.random.default_rng(0).integers(len(faces), size=(2, 50_000))
            outcomes = verifier.verify(faces[first[first != second]], faces[second[first != second]]).outcomes
            yield [group, len(faces), *(100 * (outcomes == each).mean() for each in ("inconclusive", "match"))]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "training takes only|None of the|left out|these labels|the cohort is too small")
    print_tables([watch_lists, thresholds, libraries, few_training_photos, adult_groups], digits=3)
