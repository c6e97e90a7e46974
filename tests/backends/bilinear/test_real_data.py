"""The figures that the default method must reach on the research data, five folds each.

The benchmark measures them, and keeps its models, so these tests share one worker.
"""

import numpy as np
import pytest

from benchmarks import bilinear_service as service
from qfr_torch import Comparisons, Samples, fit, metrics

pytestmark = [
    pytest.mark.usefixtures("real_data"),
    pytest.mark.xdist_group("bilinear"),
    pytest.mark.filterwarnings("ignore:left out", "ignore:these labels"),
]

# EER and FNMR at an FMR of 0.1%, from programs written apart from this package.
RAW = {"imm": (0.1583, 0.708), "cfp": (0.0687, 0.235), "lfw_mixed": (0.1176, 0.587), "yaleb": (0.0413, 0.205)}
QMF = {"imm": (0.1183, 0.600), "cfp": (0.0500, 0.275), "lfw_mixed": (0.0981, 0.469), "yaleb": (0.0261, 0.188)}
PLDA = {"imm": 0.0617, "cfp": 0.0630, "lfw_mixed": 0.1019, "yaleb": 0.0271}


def rows(table):
    return list(table())[1:]


@pytest.mark.parametrize("pack", RAW)
def test_it_beats_every_baseline_with_calibrated_ratios(pack):
    raw, found = service.plain(pack, "raw"), service.plain(pack)
    assert (raw.eer, raw.fnmr()) == pytest.approx(RAW[pack], abs=6e-4)
    assert found.eer < min(QMF[pack][0], PLDA[pack])
    assert found.fnmr() < min(RAW[pack][1], QMF[pack][1])
    assert found.costs[0] - found.costs[1] <= (0.05 if pack == "imm" else 0.02)


def test_it_halves_the_errors():
    assert np.exp(np.mean([np.log(service.plain(pack).eer / RAW[pack][0]) for pack in RAW])) <= 0.51


@pytest.mark.parametrize("pack", ["cfp", "lfw_mixed"])
def test_low_false_match_rates_hold(pack):
    assert service.plain(pack).fnmr(1e-5) <= service.plain(pack, "raw").fnmr(1e-5)
    assert 0.0005 <= service.plain(pack).accepted.mean() <= 0.0015


@pytest.mark.parametrize("change", [service.with_roles, lambda samples: samples[service.places(samples) < 2]])
def test_the_threshold_holds_with_roles_and_with_two_images_a_person(change):
    parts = service.folds("cfp")[1]
    training, test = (change(Samples.concatenate(each)) for each in (parts[:3], parts[3:]))
    assert 0.0005 <= service.judge([fit(training)], [test]).accepted.mean() <= 0.0015


def test_its_quality_predicts_errors_better_than_the_norm():
    assert [ours < norm for *_, norm, ours in rows(service.discarding)] == [True] * 3


def test_ten_people_or_useless_features_do_no_harm():
    pack = "lfw_mixed"
    assert service.changed(pack, lambda samples: service.some_people(samples, 10), False).eer <= 1.05 * RAW[pack][0]
    training, test = (service.with_noise(sets[0]) for sets in service.folds(pack))
    assert service.judge([fit(training)], [test]).eer < service.judge(service.models(pack, "raw")[:1], [test]).eer


def test_templates_of_three_beat_the_mean_embedding():
    assert [ratio <= 0.7 and cllr - least <= 0.03 for *_, ratio, cllr, least in rows(service.templates)] == [True] * 2


def test_a_watch_list_misses_fewer_people_and_keeps_its_rate_of_alarms():
    (_, raw, _), (_, fnir, fpir) = rows(service.watch_list)
    assert fnir <= 0.75 * raw
    assert 2.5 <= fpir <= 7.5


def test_another_pack_does_no_harm_and_gains_from_adapting():
    source, target = "cfp", "lfw_mixed"
    model, (trainings, tests) = service.models(source)[0], service.folds(target)
    assert service.judge([model] * 5, tests).eer <= 1.05 * RAW[target][0]
    adapted = service.judge([service.adapt(model, each.replace(subjects=None)) for each in trainings[:2]], tests[:2])
    assert adapted.eer < service.judge(service.models(target, "raw")[:2], tests[:2]).eer
    assert 0.0005 <= adapted.accepted.mean() <= 0.002


def test_a_black_box_gains_from_landmarks(real_data):
    samples = Samples.load(real_data / "imm.npz").replace(embeddings=None)
    scores, genuine, impostor = Comparisons.load(real_data / "imm_scores.csv"), [], []
    assert list(scores.probes.names) == list(scores.gallery.names) == list(samples.names)
    for fold in np.unique(samples.folds):
        held = samples.folds == fold
        known = Comparisons(scores.scores[:, ~held][..., ~held], samples[~held], samples[~held], matchers=("imm",))
        found = fit(samples[~held], scores=known).rescore(scores, samples).scores[0].numpy()
        same, tried = np.equal.outer(samples.subjects, samples.subjects), np.triu(np.outer(held, held), 1)
        genuine.append(found[tried & same])
        impostor.append(found[tried & ~same])
    assert metrics.eer(np.concatenate(genuine), np.concatenate(impostor)) < 0.8 * RAW["imm"][0]


@pytest.mark.parametrize("pack", ["cfp", "lfw_mixed"])
def test_few_pairs_of_the_training_kind_are_inconclusive(pack):
    tests = zip(service.models(pack), service.folds(pack)[1], strict=True)
    outcomes = np.concatenate([model.verify(test, test[::-1]).outcomes for model, test in tests])
    assert (outcomes == "inconclusive").mean() <= 0.05
