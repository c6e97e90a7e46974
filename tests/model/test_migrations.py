"""Files that each released format's own commit wrote must open whole, and score as they did."""

from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, Gallery, Samples, Verifier
from qfr_torch.training.method_files import known_methods

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_1"
NAMES = sorted(path.name.removesuffix(".model.pt") for path in FOLDER.glob("*.model.pt"))
pytestmark = pytest.mark.filterwarnings("ignore:no face")


@pytest.fixture(scope="module")
def samples():
    return Samples.load(FOLDER / "samples.npz")


def assert_as_released(found, key):
    with np.load(FOLDER / "expected.npz") as expected:
        np.testing.assert_allclose(found, expected[key], atol=1e-4, rtol=1e-4)


def test_every_method_has_a_fixture():
    assert set(known_methods()) <= set(NAMES)


def test_released_samples_open_whole(samples):
    with np.load(FOLDER / "samples.npz") as stored:
        for key, values in stored.items():
            np.testing.assert_array_equal(samples.extra[key] if key == "camera" else getattr(samples, key), values)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_model_and_gallery_give_their_scores_and_thresholds(samples, tmp_path, name, saved_again):
    def opened(kind, file):
        if not saved_again:
            return kind.load(FOLDER / file)
        kind.load(FOLDER / file).save(tmp_path / file)
        return kind.load(tmp_path / file)

    verifier, probes = opened(Verifier, f"{name}.model.pt"), samples[1::6]
    assert_as_released([verifier.threshold(rate) for rate in (None, 0.1, 0.01)], f"{name}.thresholds")
    assert verifier.held_out == torch.load(FOLDER / f"{name}.model.pt")["held_out"]
    if boxes := len(verifier.method.black_boxes):
        units = [torch.nn.functional.normalize(probes.embeddings[:, start:].double()) for start in range(boxes)]
        given = Comparisons(torch.stack([100 * each @ each.T for each in units]), probes.names, probes.names)
        assert_as_released(verifier.rescore(given, samples).scores[0], f"{name}.scores")
        return
    gallery, templates = opened(Gallery, f"{name}.gallery.pt"), samples.replace(templates=samples.subjects)
    assert_as_released(verifier.score(probes, samples[:9]), f"{name}.scores")
    assert_as_released(verifier.score(probes, gallery), f"{name}.gallery_scores")
    updated = gallery.without(samples.subjects[-1]) + verifier.enrol(templates[-6:])
    assert_as_released(verifier.score(probes, updated), f"{name}.gallery_scores")
    assert updated.names.tolist() == samples.subjects[::6].tolist()
