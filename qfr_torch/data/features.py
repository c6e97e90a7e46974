"""Putting quality features from two sources side by side."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qfr_torch.samples import Samples


def with_features(samples: Samples, features: Tensor, names: Sequence[str] | None) -> Samples:
    """``samples`` with ``features`` (N, F) after its own, which they replace where the names are the same."""
    own = torch.empty(len(samples), 0) if samples.features is None else samples.features
    own_names, names = _named(own, samples.feature_names), _named(features, names)
    kept = [column for column, name in enumerate(own_names) if name not in names]
    return samples.replace(
        features=torch.cat([own[:, kept].float(), features.float()], dim=1),
        feature_names=[*(own_names[column] for column in kept), *names],
    )


def _named(features: Tensor, names: Sequence[str] | None) -> Sequence[str]:
    return names or [str(column) for column in range(features.shape[1])]
