import numpy as np

from qfr_torch import metrics
from qfr_torch.metrics.intervals import interval, resample


def test_intervals_cover_the_truth_when_people_differ():
    """Each person has their own genuine mean, so resampling pairs would be far too sure."""
    rng, people, truth = np.random.default_rng(0), np.arange(40).repeat(50), 0.1587
    covered = {40: 0, 0: 0}
    for _ in range(20):
        genuine = 2 + 0.8 * rng.normal(size=40)[people] + 0.6 * rng.normal(size=len(people))
        scores, labels = np.r_[genuine, rng.normal(size=len(people))], np.arange(4000) < 2000
        sides = np.column_stack([np.r_[people, people], np.r_[people, (people + rng.integers(1, 40, 2000)) % 40]])
        for count in covered:
            eers = resample(
                scores,
                labels,
                np.ones(4000),
                sides if count else np.arange(4000)[:, None].repeat(2, 1),
                np.array([0.1]),
                count,
            ).eer
            low, high = interval(eers, metrics.eer(scores[labels], scores[~labels]))
            covered[count] += low <= truth <= high
    assert covered[40] >= 17
    assert covered[0] <= 14
