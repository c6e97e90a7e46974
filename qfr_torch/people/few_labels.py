"""Checking labels by a model, where they are too few to show by themselves how alike strangers are."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import group_means, group_sums
from qfr_torch.people.labels import OnePerson, WrongLabels

_MATCH, _NO_MATCH = 1e-4, 0.05
"""The false match rates above whose threshold a mean score is a match, and below whose it is none."""
_MOST_COMPARED = 2000
MOST_LABELS = 50
"""Among more, some two strangers would match by chance."""


def judge_by_model(
    verifier: Verifier, samples: Samples, people: Tensor, vectors: Tensor
) -> tuple[WrongLabels, list[OnePerson]]:
    """The images that match another of the ``people`` (N,) and not their own, and the labels that match each other.

    A label's score is the mean of its images'. The unit ``vectors`` (N, d) only say how certain a finding is.
    """
    match, no_match = map(verifier.calibration.rough_threshold, (_MATCH, _NO_MATCH))
    labels, places = people.unique(return_inverse=True)
    # One image of each label, and an even sample of the rest.
    rows = torch.arange(len(people))
    compared = rows[(rows % -(-len(rows) // _MOST_COMPARED) == 0) | (places.diff(prepend=places[:1] - 1) != 0)]
    scores = verifier.score(samples, samples[compared]).float().cpu().T
    others = (compared[:, None] != rows).float()
    means = (
        group_sums(scores * others, places[compared], len(labels)) / group_sums(others, places[compared], len(labels))
    ).T
    own = means.gather(1, places[:, None])[:, 0]
    best, rivals = means.scatter(1, places[:, None], -torch.inf).max(1)
    wrong = (own < no_match) & (best >= match)
    certainty = ((best - own) / (match - no_match)).tanh()

    across, sizes, _ = group_means(means.nan_to_num(), places)
    directions = F.normalize(group_means(vectors.cpu(), places).means)
    alike = (across >= match).triu(1).nonzero().tolist()
    ordered = ((a, b) if sizes[a] >= sizes[b] else (b, a) for a, b in alike)
    doubles = [OnePerson(int(labels[a]), int(labels[b]), float(directions[a] @ directions[b])) for a, b in ordered]
    return WrongLabels(rows[wrong], labels[rivals[wrong]], certainty[wrong]), doubles
