"""Files that each released format's own commit wrote must open whole, and score as they did."""

from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, Gallery, Samples, Verifier
from qfr_torch.model.storage import FORMAT
from qfr_torch.training.options import known_methods

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = [f"format_{number}" for number in range(1, FORMAT + 1)]
MODELS = sorted((path.parent.name, path.name.removesuffix(".model.pt")) for path in FIXTURES.glob("*/*.model.pt"))
pytestmark = pytest.mark.filterwarnings("ignore:no face")


def assert_as_released(found, folder, key):
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(found, expected[key], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("version", FORMATS)
def test_every_method_has_a_fixture(version):
    assert {(version, method) for method in known_methods()} <= set(MODELS)


@pytest.mark.parametrize("version", FORMATS)
def test_released_samples_open_whole(version):
    samples = Samples.load(FIXTURES / version / "samples.npz")
    with np.load(FIXTURES / version / "samples.npz") as stored:
        for key, values in stored.items():
            np.testing.assert_array_equal(samples.extra[key] if key == "camera" else getattr(samples, key), values)


@pytest.mark.parametrize(("version", "name"), MODELS)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_model_and_gallery_give_their_scores_and_thresholds(tmp_path, version, name, saved_again):
    folder = FIXTURES / version
    samples = Samples.load(folder / "samples.npz")

    def opened(kind, file):
        if not saved_again:
            return kind.load(folder / file)
        kind.load(folder / file).save(tmp_path / file)
        return kind.load(tmp_path / file)

    verifier, probes = opened(Verifier, f"{name}.model.pt"), samples[1::6]
    rates = (None, 0.1, 0.01) if verifier.method.labelled else (0.1, 0.01)
    assert_as_released([verifier.threshold(rate) for rate in rates], folder, f"{name}.thresholds")
    assert verifier.held_out == torch.load(folder / f"{name}.model.pt")["held_out"]
    if boxes := len(verifier.method.black_boxes):
        units = [torch.nn.functional.normalize(probes.embeddings[:, start:].double()) for start in range(boxes)]
        given = Comparisons(torch.stack([100 * each @ each.T for each in units]), probes.names, probes.names)
        assert_as_released(verifier.rescore(given, samples).scores[0], folder, f"{name}.scores")
        return
    gallery, templates = opened(Gallery, f"{name}.gallery.pt"), samples.replace(templates=samples.subjects)
    assert_as_released(verifier.score(probes, samples[:9]), folder, f"{name}.scores")
    assert_as_released(verifier.score(probes, gallery), folder, f"{name}.gallery_scores")
    updated = gallery.without(samples.subjects[-1]) + verifier.enrol(templates[-6:])
    assert_as_released(verifier.score(probes, updated), folder, f"{name}.gallery_scores")
    assert updated.names.tolist() == samples.subjects[::6].tolist()


def test_a_gallery_of_qfr_enrol_opens_with_its_images():
    folder = FIXTURES / "format_2"
    verifier, samples = Verifier.load(folder / "bilinear.model.pt"), Samples.load(folder / "samples.npz")
    gallery, usable = Gallery.load(folder / "qfr_enrol.gallery.pt"), samples[~samples.failed]
    assert_as_released(verifier.score(samples[1::6], gallery), folder, "qfr_enrol.gallery_scores")
    kept = gallery.images[np.argsort(gallery.images.names)]
    assert torch.equal(kept.embeddings, usable[np.argsort(usable.names)].embeddings)
    assert Gallery.load(folder / "single_images.gallery.pt").retake.tolist() == samples.retake[:9].tolist()
