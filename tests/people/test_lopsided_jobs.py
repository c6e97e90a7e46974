"""The first jobs of ``benchmarks/lopsided.py``: a few frequent people among strangers, in real faces."""

import numpy as np
import pytest

from benchmarks import lopsided
from qfr_torch import adapt, fit

pytestmark = [
    pytest.mark.usefixtures("real_data"),
    pytest.mark.xdist_group("lopsided"),
    pytest.mark.filterwarnings("ignore:left out", "ignore:these labels", "ignore:training takes only"),
    pytest.mark.filterwarnings("ignore:None of the", "ignore:the cohort is too small"),
]


@pytest.mark.parametrize("gallery", lopsided.GALLERIES, ids=" as ".join)
def test_a_watch_list_finds_its_people_and_keeps_its_rate(gallery):
    verifier, pool = lopsided.model_and_pool()
    jobs = [lopsided.draw(pool, seed) for seed in range(30)]
    found, alarms, strangers = np.array([lopsided.watch(verifier, job, *gallery) for job in jobs]).T
    assert found.mean() >= 0.95
    assert found.min() >= 0.6
    for kind in (slice(0, None, 2), slice(1, None, 2)):
        assert alarms[kind].sum() <= 2 * lopsided.FPIR * strangers[kind].sum()


@pytest.mark.parametrize("strangers", [0, 2, 5, 10, 20, 40, 120])
def test_one_person_with_most_of_the_photos_is_refused_or_still_matches(strangers):
    verifier, pool = lopsided.model_and_pool()
    people = pool.numbered()
    sizes = people.bincount()
    frequent, once = pool[people == sizes.argmax()][:120], pool[sizes[people] == 1]
    job = lopsided.Job(frequent, once[:strangers], once[-100:], filmed=False)
    for make in (lambda images: adapt(verifier, images), fit):
        kept, _ = lopsided.kept(verifier, job, make)
        assert kept >= 0.9 or (np.isnan(kept) and strangers < 100)


@pytest.mark.parametrize("seed", range(12))
def test_thresholds_from_a_job_keep_its_genuine_matches_and_its_people_are_found(seed):
    verifier, pool = lopsided.model_and_pool()
    job = lopsided.draw(pool, seed)
    assert lopsided.genuine_matches(verifier, job, job.images) >= 0.9 * lopsided.genuine_matches(verifier, job)
    for make in (lambda images: adapt(verifier, images), fit):
        kept, _ = lopsided.kept(verifier, job, make)
        assert kept >= 0.9 or (np.isnan(kept) and len(set(job.images.subjects)) < 100)
    assert lopsided.f_measure(verifier, job) >= 0.96
