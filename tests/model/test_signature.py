import pytest
import torch

from qfr_torch import InputError, fit


def test_features_are_matched_by_name_and_may_be_missing(fitted, strangers):
    verifier = fitted("bilinear")
    flipped = strangers.replace(features=strangers.features.flip(1), feature_names=strangers.feature_names[::-1])
    assert torch.equal(verifier.quality(flipped), verifier.quality(strangers))
    assert verifier.score(strangers.replace(features=strangers.features * torch.nan), strangers).isfinite().all()
    with pytest.raises(InputError, match=strangers.feature_names[0]):
        verifier.quality(
            strangers.replace(features=strangers.features[:, 1:], feature_names=strangers.feature_names[1:])
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"embeddings": s.embeddings[:, :60]}, "dimension 64, but these have 60"),
        (lambda s: {"embeddings": torch.nn.functional.normalize(s.embeddings).half()}, "these are unit-length"),
        (lambda s: {"embedder": "sface"}, "from 'synthetic', but these are from 'sface'"),
        (lambda s: {"landmarks": None}, "needs landmarks"),
    ],
)
def test_input_of_another_kind_is_refused(fitted, strangers, change, message):
    with pytest.raises(InputError, match=message):
        fitted("bilinear").score(strangers.replace(**change(strangers)), strangers)


def test_a_model_of_unit_embeddings_refuses_raw_ones(faces):
    verifier = fit(faces.replace(embeddings=torch.nn.functional.normalize(faces.embeddings)), steps=20)
    with pytest.raises(InputError, match="trained on unit-length"):
        verifier.score(faces, faces)
