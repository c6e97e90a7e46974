import numpy as np
import pytest

from qfr_torch import InputError, Samples


def test_samples_check_their_columns():
    for columns, message in [
        ({"embeddings": np.ones(4)}, "N × d"),
        ({"embeddings": np.ones((4, 2)), "subjects": [1, 2]}, "subjects has 2"),
        ({"embedings": np.ones((4, 2))}, "did you mean 'embeddings'"),
        ({"roles": ["enroll"]}, "did you mean 'enrol'"),
    ]:
        with pytest.raises(InputError, match=message):
            Samples(**columns)


def test_concatenation_matches_features_by_name():
    first, second = (
        Samples(features=[[1, 2]], feature_names=["a", "b"]),
        Samples(features=[[4, 3]], feature_names=["b", "a"]),
    )
    both = Samples.concatenate([first, second])
    assert (both.features.tolist(), both.feature_names) == ([[1, 2], [3, 4]], ("a", "b"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embedder": "sface"}, "'onnx', 'sface' cannot be compared"),
        ({"feature_names": ["c"]}, "the features 'a', 'c'"),
        ({"embeddings": [[1, 2, 3]]}, "dimensions '2', '3'"),
    ],
)
def test_concatenation_refuses_tables_that_do_not_go_together(change, message):
    first = Samples([[1, 2]], features=[[1]], feature_names=["a"], embedder="onnx")
    with pytest.raises(InputError, match=message):
        Samples.concatenate([first.replace(embedder=None), first, first.replace(**change)])
