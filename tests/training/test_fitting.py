import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError, fit, metrics


@pytest.mark.parametrize("method", ["bilinear", "bn_discrete", "bn_continuous", "bn_em", "qmf", "plda", "fused"])
def test_two_images_a_person_and_a_constant_feature_are_enough(faces, strangers, method):
    pairs = faces[np.arange(len(faces)) % 6 < 2].replace(landmarks=None)
    verifier = fit(pairs.replace(features=pairs.features.index_fill(1, torch.tensor(0), 3.0)), method)
    scores, same = verifier.score(strangers, strangers), strangers.subjects[:, None] == strangers.subjects
    assert metrics.eer(scores[same & ~np.eye(60, dtype=bool)], scores[~same]) < 0.25


@pytest.mark.parametrize("rows", [slice(6), slice(None, None, 12), slice(18)])
@pytest.mark.parametrize("method", ["bilinear", "bn_discrete", "gd"])
def test_too_few_people_or_no_genuine_pair_is_refused(faces, rows, method):
    with pytest.raises(InputError, match="people"):
        fit(faces[rows], method)


@pytest.mark.parametrize("blank", ["", None, np.nan, "-1"])
@pytest.mark.filterwarnings("ignore:the subject")
def test_an_image_of_nobody_is_left_out_by_name(faces, blank):
    with pytest.warns(UserWarning, match=f"no subject: '{faces.names[0]}'"):
        fit(faces.replace(subjects=np.array([blank, *faces.subjects[1:]], dtype=object)), "raw")


@pytest.mark.parametrize("method", ["fused", "bilinear", "bn_discrete"])
def test_a_threshold_holds_under_heavy_ties(fitted, faces, method):
    scores = Comparisons((5 * fitted("raw").score(faces, faces)).round(), faces.names, faces.names)
    samples = faces.replace(embeddings=None, features=None) if method == "fused" else faces
    verifier = fit(samples, method, scores=scores)
    impostor = verifier.rescore(scores, samples).scores[0][faces.subjects[:, None] != faces.subjects]
    for fmr in (0.1, 0.03, 0.01):
        assert (impostor >= verifier.threshold(fmr)).double().mean() <= 1.2 * fmr


@pytest.mark.parametrize(
    "call",
    [lambda s: fit("faces.npz"), lambda s: fit(s, scores=np.eye(3)), lambda s: fit(s, "raw").quality(s.embeddings)],
)
def test_a_bare_array_or_path_is_refused(faces, call):
    with pytest.raises(InputError, match=r"\.load\(path\)"):
        call(faces)


def test_very_large_data_is_streamed_by_whole_people(fitted, faces, monkeypatch):
    monkeypatch.setattr("qfr_torch.training.streaming.MOST_HELD", 70)
    with pytest.warns(UserWarning, match="raw trains on 72 of the 192 images"):
        assert fit(faces, "raw").held_out["methods"]["raw"]["genuine"] == 12 * 15
    torch.testing.assert_close(fit(faces, "plda").backend.between, fitted("plda").backend.between, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", ["bilinear", "gd"])
def test_parts_with_more_pairs_than_are_kept_give_the_same_thresholds(faces, monkeypatch, method):
    """Beyond the limit scores are counted into bins, as with six people of 6,000 images, or very many clients."""
    samples = faces.replace(roles=["enrol", *["probe"] * 5] * 32) if method == "gd" else faces
    exact = fit(samples, method)
    monkeypatch.setattr("qfr_torch.model.trial_scorer.MOST_KEPT", 10)
    binned = fit(samples, method)
    assert binned.threshold(0.02) == pytest.approx(exact.threshold(0.02), abs=2e-3)
    for name, figures in exact.held_out["methods"].items():
        assert binned.held_out["methods"][name]["eer"] == pytest.approx(figures["eer"], abs=2e-3)
