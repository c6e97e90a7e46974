import math

import pytest
import torch

from qfr_torch import InputError


def with_feature(samples, name, change):
    features, column = samples.features.clone(), samples.feature_names.index(name)
    features[:, column] = change(features[:, column])
    return samples.replace(features=features)


@pytest.mark.parametrize(
    ("name", "factor"), [("brightness", 255), ("contrast", 100), ("roll", 180 / math.pi), ("mouth_width", 100)]
)
def test_a_feature_in_another_unit_is_refused_by_name(fitted, strangers, name, factor):
    with pytest.raises(InputError, match=f"'{name}'.*unit"):
        fitted("bilinear").score(with_feature(strangers, name, lambda values: values * factor), strangers)


@pytest.mark.parametrize("factor", [0.01, 30])
def test_embeddings_on_another_scale_are_refused(fitted, strangers, factor):
    with pytest.raises(InputError, match="embeddings have norms"):
        fitted("bilinear").score(strangers.replace(embeddings=strangers.embeddings * factor), strangers)


@pytest.mark.parametrize("value", [0, 1, math.nan])
def test_a_constant_or_extreme_feature_still_scores(fitted, strangers, value):
    for name in strangers.feature_names:
        changed = with_feature(strangers, name, lambda values: torch.full_like(values, value))
        assert fitted("bilinear").score(changed, changed[:1]).isfinite().all()
