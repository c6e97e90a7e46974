"""The four examples of ``docs/architecture.md``, run as they are printed, from outside the package."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import InputError, Verifier, fit
from qfr_torch.backends import BACKENDS
from qfr_torch.evaluation.protocols import PROTOCOLS
from qfr_torch.matchers import MATCHERS
from qfr_torch.quality import SOURCES

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"


@pytest.fixture(autouse=True)
def _examples():
    registries = [(each, dict(each)) for each in (MATCHERS, BACKENDS, PROTOCOLS, SOURCES)]
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text("utf-8")):
        exec(block, {})
    assert [len(registry) - len(before) for registry, before in registries] == [1] * 4
    yield
    for registry, before in registries:
        registry.clear()
        registry.update(before)


def reloaded(verifier, folder):
    verifier.save(folder / "model.pt")
    return Verifier.load(folder / "model.pt")


def test_a_matcher_is_fitted_and_runs_under_any_back_end(faces, strangers, tmp_path):
    verifier = reloaded(fit(faces, "raw", matcher="centred", projection="none"), tmp_path)
    centred = torch.nn.functional.normalize(strangers.embeddings - faces.embeddings.mean(0))
    torch.testing.assert_close(verifier.score(strangers, strangers), centred @ centred.T)
    figures = fit(faces, "bn_continuous", matcher="centred").held_out["methods"]
    assert figures["bn_continuous"]["eer"] < 1.25 * figures["centred"]["eer"] < 0.3


def test_a_back_end_is_fitted_calibrated_searched_and_trained_by_the_command(qfr, faces, strangers, tmp_path):
    verifier = reloaded(fit(faces, "scaled", floor=0.5), tmp_path)
    units = torch.nn.functional.normalize(strangers.embeddings / (faces.embeddings.std(0) + 0.5))
    expected = verifier.calibration(units @ units.T)
    torch.testing.assert_close(
        verifier.search(strangers, strangers, k=3)[0], expected.topk(3).values, atol=1e-4, rtol=0
    )
    faces.save("faces.npz")
    qfr("train", "data.path=faces.npz", "method=scaled", "options.floor=0.5", "out=run")
    assert Verifier.load("run/model.pt").identity == verifier.identity
    with pytest.raises(InputError, match="floor cannot be 'low'"):
        fit(faces, "scaled", floor="low")
    with pytest.raises(InputError, match="is fixed"):
        fit(faces, "scaled", matcher="gd")
    del BACKENDS["scaled"]
    with pytest.raises(InputError, match=r"unknown back end 'scaled'.*registered first"):
        Verifier.load("run/model.pt")


def test_a_protocol_is_run_by_the_command_and_may_not_test_whom_it_trains_on(qfr, evaluate, faces):
    faces.replace(extra={"site": np.arange(192) // 96}).save("faces.npz")
    figures = evaluate("data.path=faces.npz", "methods=[plda]", "protocol=by_site")["plda"]
    assert figures["genuine"] + figures["impostor"] == 2 * 96 * 95 // 2
    faces.replace(extra={"site": np.arange(192) // 97}).save("faces.npz")
    assert "'person016': both tested" in qfr("evaluate", "data.path=faces.npz", "protocol=by_site", fails=True)


def test_a_quality_source_gives_the_model_a_feature(faces, strangers, tmp_path):
    verifier = reloaded(fit(faces, "bn_continuous", sources=["span"], squares=False), tmp_path)
    spans = (strangers.landmarks.amax(1) - strangers.landmarks.amin(1)).log()
    inputs = torch.nn.functional.pad(spans, (0, 1), value=1).double()
    quality = verifier.quality(strangers).double()[:, None]
    torch.testing.assert_close(inputs @ torch.linalg.lstsq(inputs, quality).solution, quality, atol=1e-4, rtol=0)
    assert quality.std() > 0.01
    assert list(verifier.quality_effects(strangers)) == ["span_0", "span_1"]
