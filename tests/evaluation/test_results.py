from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from qfr_torch.vision.synthetic import synthetic_faces


def test_the_gain_and_its_interval_equal_an_independent_bootstrap(evaluate, fitted):
    """The oracle draws people with a generator of its own, and takes each EER from scikit-learn's weighted ROC."""
    unseen = synthetic_faces(people=40, images=5, seed=3)
    unseen.save("unseen.npz")
    fitted("bn_discrete").save("model.pt")
    gain = evaluate("checkpoint=model.pt", "data.path=unseen.npz")["bn_discrete"]["gain"]

    first, second = np.array(list(combinations(range(200), 2))).T
    genuine = first // 5 == second // 5
    scores = [fitted(method).score(unseen, unseen).numpy()[first, second] for method in ("bn_discrete", "raw")]

    def gain_with(times):
        weights, eers = np.where(genuine, times[first // 5], times[first // 5] * times[second // 5]), []
        for each in scores:
            fmr, tmr, _ = roc_curve(genuine, each, sample_weight=weights, drop_intermediate=False)
            crossing = np.abs(fmr + tmr - 1).argmin()
            eers.append(fmr[crossing] + 1 - tmr[crossing])
        return 1 - eers[0] / eers[1]

    draws = np.random.default_rng(1).multinomial(40, np.full(40, 1 / 40), size=600)
    low, high = np.quantile([gain_with(times) for times in draws], [0.025, 0.975])
    assert (gain["over"], gain["eer"]) == ("raw", pytest.approx(gain_with(np.ones(40)), abs=1e-3))
    # The ends of two such intervals, from 200 and 600 draws, differ with a deviation of 5.6% of their width.
    assert gain["interval"] == pytest.approx([low, high], abs=3 * 0.056 * (high - low))
