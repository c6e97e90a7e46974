"""Which pairs are compared, who trains and who tests."""

from itertools import combinations

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError, Samples, fit, metrics
from qfr_torch.data.assembly import define_trials
from qfr_torch.evaluation import counting
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.identification import identification_figures, search, watch_list
from qfr_torch.evaluation.protocols import protocol_trials, splits
from qfr_torch.training import fitting
from qfr_torch.training.fitting import train
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.recipes import load_recipes

SMALL = Samples(np.random.default_rng(0).normal(size=(9, 4)), subjects=list("cabcabcad"), names=list("012345678"))
ROLES = ["enrol"] * 3 + ["probe"] * 5 + ["train"]


def named_pairs(trials):
    drawn = trials.sample(10**6, 10**6)
    names = trials.rows.names[drawn.probes], trials.rows.names[drawn.gallery]
    return {pair: place for place, pair in enumerate(zip(*names, strict=True))}, drawn


def test_without_roles_every_unordered_pair_is_a_trial_once():
    pairs, drawn = named_pairs(define_trials(SMALL))
    assert sorted(tuple(sorted(pair)) for pair in pairs) == list(combinations("012345678", 2))
    assert drawn.genuine.tolist() == [SMALL.subjects[int(a)] == SMALL.subjects[int(b)] for a, b in pairs]
    assert (len(drawn), define_trials(SMALL).counts()) == (36, (7, 29))


def test_with_roles_probes_meet_only_enrolment_images():
    trials = define_trials(SMALL.replace(roles=ROLES))
    assert set(named_pairs(trials)[0]) == {(probe, entry) for probe in "34567" for entry in "012"}
    assert trials.sided


def test_a_sample_has_no_repeats_and_keeps_its_sizes(faces):
    drawn = define_trials(faces).sample(100, 5000)
    assert drawn.counts() == (100, 5000)
    assert len(torch.stack([drawn.probes, drawn.gallery]).sort(0).values.unique(dim=1).T) == 5100


@pytest.mark.parametrize("roles", [None, ROLES])
@pytest.mark.parametrize(("rows", "columns"), [("876543210", "012345678"), ("7654", "0123"), ("345601", "012")])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.filterwarnings("ignore:left out")
def test_each_trial_gets_its_own_given_score(roles, rows, columns, listed):
    def score(a, b):
        return 100.0 * (SMALL.subjects[int(a)] == SMALL.subjects[int(b)]) + int(a) * int(b) + int(a) + int(b)

    sides = Samples(names=list(rows)), Samples(names=list(columns))
    scores = Comparisons([[score(a, b) for b in columns] for a in rows], *sides)
    scores = Comparisons(scores.scores.flatten(1), *sides, pairs=scores.every_pair) if listed else scores
    pairs, drawn = named_pairs(define_trials(SMALL.replace(roles=roles), scores))
    covered = {frozenset((a, b)) for a in rows for b in columns if a != b}
    if roles:
        covered &= {frozenset((probe, entry)) for probe in "34567" for entry in "012"}
    scored = {pair: float(drawn.given[0, place]) for pair, place in pairs.items() if drawn.given[0, place].isfinite()}
    assert scored == {pair: score(*pair) for pair in scored}
    assert set(map(frozenset, scored)) == covered


def test_scores_that_would_be_misread_are_refused():
    people = Samples(names=list("abc"))
    with pytest.raises(InputError, match="symmetric"):
        define_trials(None, Comparisons(np.eye(3), people, people))
    with pytest.raises(InputError, match=r"set data\.distance=true"):
        define_trials(None, Comparisons([[0, 5, 6], [7, 1, 8], [9, 4, 2]], people, people))


@pytest.mark.parametrize("protocol", ["folds", "loso", "groups"])
@pytest.mark.parametrize("method", ["bn_discrete", "bn_appearance", "fused", "bilinear"])
def test_altering_a_test_person_changes_no_fitted_parameter(faces, protocol, method):
    def first_fit(samples):
        split = next(splits(protocol, protocol_trials(protocol, samples, None, None, 0), 0)[1])
        (recipe,) = load_recipes([method], {"steps": 20} if method == "bilinear" else {})
        return split, train(recipe, split.training, None, LightningEngine())[0].identity

    def altered(people):
        rows = torch.from_numpy(np.isin(faces.subjects, people))
        columns = {name: getattr(faces, name).clone() for name in ("embeddings", "features", "landmarks", "appearance")}
        for values in columns.values():
            values[rows] = values[rows].flip(0).roll(1, 1)
        return faces.replace(**columns)

    split, identity = first_fit(faces)
    tested = np.setdiff1d(faces.subjects, split.training.samples.subjects)
    assert set(split.test.rows.subjects[split.test.probes]) == set(tested)
    assert first_fit(altered(tested))[1] == identity
    assert first_fit(altered(split.training.samples.subjects[:1]))[1] != identity


@pytest.mark.parametrize("shape", [None, (16, 16), (7, 50)])
@pytest.mark.parametrize("binned", [False, True])
def test_counting_by_tiles_equals_the_whole_matrix(fitted, strangers, device, monkeypatch, shape, binned):
    monkeypatch.setattr(counting, "MOST_KEPT", 0 if binned else 10**9)
    verifier, trials = fitted("bn_continuous").to(device), define_trials(strangers)
    upper = np.triu_indices(60, 1)
    scores = verifier.score(strangers, strangers).cpu().numpy()[upper]
    genuine = (strangers.subjects[:, None] == strangers.subjects)[upper]
    verifier.tile_shape = shape
    found = Scorer(verifier, trials).distributions(trials)
    assert (found[0].total, found[1].total) == trials.counts() == (120, 1650)
    for figure in (metrics.eer, metrics.cllr, lambda *classes: metrics.fnmr_at_fmr(*classes, 0.01)):
        assert figure(*found) == pytest.approx(figure(scores[genuine], scores[~genuine]), abs=1e-5)


def test_watch_list_figures_equal_brute_force(fitted, faces):
    verifier, trials = fitted("raw"), define_trials(faces)
    verifier.tile_shape, listed = (50, 7), watch_list(trials, seed=0)
    probes, gallery = trials.samples[listed.probes], trials.samples[listed.gallery]
    scores, mates = verifier.score(probes, gallery).numpy(), probes.subjects[:, None] == gallery.subjects
    ranks, rivals = (scores >= scores[mates][:, None]).sum(1), np.where(mates, -np.inf, scores).max(1)
    threshold = np.sort(rivals)[-17]
    figures = identification_figures([search(Scorer(verifier, trials), listed)])
    assert (len(gallery), len(set(gallery.subjects)), len(probes)) == (32, 32, 160)
    assert figures["rank"] == {str(k): np.mean(ranks <= k) for k in (1, 5, 10)}
    assert figures["fnir_at_fpir"]["0.1"] == np.mean((scores[mates] <= threshold) | (ranks > 1))


def test_client_thresholds_come_from_two_images_against_the_other_three(fitted, faces, strangers):
    verifier, clients = fitted("nc", thresholds="client"), strangers.replace(templates=strangers.subjects)
    clients = clients.replace(subjects=np.char.add("new", clients.subjects))
    projected = verifier.projection(strangers.embeddings).view(12, 5, -1)
    templates, cohort = projected[:, :2].mean(1), verifier.projection(faces.embeddings)
    matcher = verifier.matchers[0]
    thresholds = [
        metrics.eer_threshold(matcher(projected[n, 2:], t[None]), matcher(cohort, t[None]))
        for n, t in enumerate(templates)
    ]
    expected = matcher(cohort[:9], templates) - torch.tensor(thresholds)
    torch.testing.assert_close(verifier.score(faces[:9], clients), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["bilinear", "bn_discrete", "bn_continuous", "bn_em", "qmf", "plda", "fused"])
def test_two_images_a_person_and_a_constant_feature_are_enough(faces, strangers, method):
    pairs = faces[np.arange(len(faces)) % 6 < 2].replace(landmarks=None)
    verifier = fit(pairs.replace(features=pairs.features.index_fill(1, torch.tensor(0), 3.0)), method)
    scores, same = verifier.score(strangers, strangers), strangers.subjects[:, None] == strangers.subjects
    assert metrics.eer(scores[same & ~np.eye(60, dtype=bool)], scores[~same]) < 0.25


@pytest.mark.parametrize("rows", [slice(6), slice(None, None, 6), slice(18)])
@pytest.mark.parametrize("method", ["bilinear", "bn_discrete", "gd"])
def test_too_few_people_or_no_genuine_pair_is_refused(faces, rows, method):
    with pytest.raises(InputError, match="people"):
        fit(faces[rows], method)


def test_a_person_in_two_folds_is_refused(faces):
    folds = np.arange(len(faces)) // 48
    folds[0] = 3
    with pytest.raises(InputError, match="'person000': in two folds"):
        splits("folds", define_trials(faces.replace(folds=folds)), 0)


def test_repeats_and_failures_are_named_and_change_no_fit(fitted, faces):
    more = faces[[3, 9]].replace(names=["again", "broken"])
    more.embeddings[1] = torch.nan
    with pytest.warns(UserWarning, match="left out of training") as caught:
        verifier = fit(Samples.concatenate([faces, more]), "plda")
    assert ["'broken'" in str(each.message) for each in caught] == [True, False]
    assert verifier.identity == fitted("plda").identity


def test_one_person_under_two_labels_is_listed_and_spoils_no_threshold(fitted, faces):
    subjects = faces.subjects.copy()
    subjects[[0, 2, 4]] = "twin"
    with pytest.warns(UserWarning, match="person000 and twin"):
        verifier = fit(faces.replace(subjects=subjects), "raw")
    assert verifier.threshold(3e-4) == pytest.approx(fitted("raw").threshold(3e-4), abs=0.015)


@pytest.mark.parametrize("blank", ["", None, np.nan])
def test_an_image_of_nobody_is_refused_by_name(faces, blank):
    with pytest.raises(InputError, match=f"no value for '{faces.names[0]}'"):
        fit(faces.replace(subjects=np.array([blank, *faces.subjects[1:]], dtype=object)), "raw")


def test_a_row_number_is_no_quality_feature(tmp_path):
    (tmp_path / "images.csv").write_text("ID,photo_id,name,subject,noise\n1,7,a,x,0.5\n2,8,b,y,0.7\n")
    assert Samples.load(tmp_path / "images.csv").feature_names == ("noise",)


@pytest.mark.parametrize("method", ["fused", "bilinear", "bn_discrete"])
def test_a_threshold_holds_under_heavy_ties(fitted, faces, method):
    scores = Comparisons((5 * fitted("raw").score(faces, faces)).round(), faces.names, faces.names)
    samples = faces.replace(embeddings=None, features=None) if method == "fused" else faces
    verifier = fit(samples, method, scores=scores)
    impostor = verifier.rescore(scores, samples).scores[0][faces.subjects[:, None] != faces.subjects]
    for fmr in (0.1, 0.03, 0.01):
        assert (impostor >= verifier.threshold(fmr)).double().mean() <= 1.2 * fmr


def test_folds_keep_listed_pairs_together_or_count_the_lost_ones(faces):
    def tested(second):
        listed = Comparisons(torch.empty(0, 192), faces.names, faces.names, pairs=np.stack([np.arange(192), second]))
        return sum(len(split.test) for split in splits("folds", define_trials(faces, listed=listed), 0)[1])

    assert tested(np.arange(192) // 12 * 12 + (np.arange(192) + 5) % 12) == 192
    with pytest.warns(UserWarning, match="of the 192 listed pairs") as caught:
        kept = tested((np.arange(192) + 5) % 192)
    assert str(caught[0].message).startswith(f"{192 - kept} of")


@pytest.mark.parametrize(
    "call",
    [lambda s: fit("faces.npz"), lambda s: fit(s, scores=np.eye(3)), lambda s: fit(s, "raw").quality(s.embeddings)],
)
def test_a_bare_array_or_path_is_refused(faces, call):
    with pytest.raises(InputError, match=r"\.load\(path\)"):
        call(faces)


def test_very_large_data_is_cut_by_whole_people_with_a_warning(faces, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_TRAINING_ROWS", 100)
    with pytest.warns(UserWarning, match="17 of the 32 people"):
        assert fit(faces, "raw").held_out["methods"]["raw"]["genuine"] == 17 * 15
