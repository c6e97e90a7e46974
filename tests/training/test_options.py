from typing import Literal

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from qfr_torch import Comparisons, InputError, fit
from qfr_torch.matchers import MATCHERS, Cosine
from qfr_torch.training.options import configure


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("plda", {"matcher": "gd"}, "matcher of plda is fixed"),
        ("nc", {"matcher": "gd"}, "matcher of nc is fixed"),
        ("snorm", {"matcher": "nonsense"}, "unknown matcher 'nonsense'"),
        ("bilinear", {"thresholds": "client"}, "scores in LDA space"),
        ("plda", {"thresholds": "client", "projection": "lda"}, "scores in LDA space"),
        ("gd", {"thresholds": "clients"}, "did you mean 'client'"),
        ("plda", {"squares": True}, "unknown option of plda"),
        ("raw", {"sources": ["norm"]}, "unknown option of raw"),
        ("bilinear", {"appearance_energy": 0.3}, "unknown option of bilinear"),
        ("bilinear", {"sources": ["nrom"]}, "did you mean 'norm'"),
        ("bn_em", {"states": 2.5}, "states cannot be 2.5; it takes a whole number"),
        ("bn_em", {"tied": "maybe"}, "true or false"),
        ("raw", {"fmr": 2}, "between 0 and 1"),
        ({"name": "mine", "backend": {"name": "plda"}, "machers": []}, {}, "did you mean 'matchers'"),
        ({"name": "mine"}, {}, "needs backend"),
        (
            OmegaConf.create({"name": "m", "backend": {"name": "qmf"}, "features": {"sorces": []}}),
            {},
            "features.sources",
        ),
    ],
)
def test_an_option_that_is_mistaken_or_does_nothing_is_refused(faces, method, options, message):
    with pytest.raises(InputError, match=message):
        fit(faces, method, **options)


@pytest.mark.parametrize("option", [{"thresholds": "client"}, {"sigma": 2}, {"projection": "pca"}])
def test_a_matchers_option_is_refused_behind_a_black_box(faces, fitted, option):
    scores = Comparisons(fitted("raw").score(faces, faces), faces.names, faces.names)
    with pytest.raises(InputError, match="behind a black box"):
        fit(faces, "fused", scores=scores, **option)


def test_among_several_methods_an_option_goes_to_those_that_have_it():
    plda, network = (each.method for each in configure(["plda", "bn_em"], {"matcher": "gd", "states": 4, "sigma": 2}))
    assert (plda.matcher_names, network.matcher_names) == (("cosine",), ("gd",))
    assert (network.backend.options["states"], network.matchers[0].options) == (4, {"sigma": 2.0})


def test_sources_that_a_user_names_are_not_replaced_by_others(faces):
    with pytest.raises(InputError, match="from photos, and the data has none"):
        fit(faces.replace(appearance=None), "bn_discrete", sources=["appearance"])


def test_no_projection_means_none_for_pixels_too(faces):
    verifier, units = fit(faces.replace(embedder="pixels"), "raw", projection="none"), faces.embeddings[:2]
    plain = faces.replace(embedder=None)
    torch.testing.assert_close(verifier.score_pairs(plain[0], plain[1])[0], torch.cosine_similarity(*units, dim=0))


def test_what_the_data_leaves_without_effect_is_refused(faces, fitted):
    with pytest.raises(InputError, match="'shape_energy'"):
        fit(faces.replace(landmarks=None), shape_energy=0.5)
    with pytest.raises(InputError, match="scores the embeddings itself"):
        fit(faces, "plda", scores=Comparisons(fitted("raw").score(faces, faces), faces.names, faces.names))


def test_any_annotation_will_do_and_numpy_numbers_are_numbers(monkeypatch):
    class Odd(Cosine):
        def __init__(self, kind: Literal["a", "b"] = "a", size: "Unimported" = (1,), weight: float = None):  # noqa: F821, RUF013
            super().__init__()

    monkeypatch.setitem(MATCHERS, "odd", Odd)
    (config,) = configure(["raw"], {"matcher": "odd", "weight": np.float32(2), "fmr": np.float64(0.01)})
    assert (config.method.matchers[0].options, config.method.fmr) == ({"kind": "a", "size": [1], "weight": 2}, 0.01)
