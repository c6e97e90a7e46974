import numpy as np
import pytest

from qfr_torch import metrics
from qfr_torch.data.assembly import define_trials
from qfr_torch.model import trial_scorer
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer


@pytest.mark.parametrize("shape", [None, (16, 16), (7, 50)])
@pytest.mark.parametrize("binned", [False, True])
def test_counting_by_tiles_equals_the_whole_matrix(fitted, strangers, device, monkeypatch, cut_tiles, shape, binned):
    monkeypatch.setattr(trial_scorer, "MOST_KEPT", 0 if binned else 10**9)
    verifier, trials = fitted("bn_continuous").to(device), define_trials(strangers)
    upper = np.triu_indices(60, 1)
    scores = verifier.score(strangers, strangers).cpu().numpy()[upper]
    genuine = (strangers.subjects[:, None] == strangers.subjects)[upper]
    cut_tiles(shape)
    found = TrialScorer(Scorer.of(verifier), trials).distributions(trials)
    assert (found[0].total, found[1].total) == trials.counts() == (120, 1650)
    for figure in (metrics.eer, metrics.cllr, lambda *classes: metrics.fnmr_at_fmr(*classes, 0.01)):
        assert figure(*found) == pytest.approx(figure(scores[genuine], scores[~genuine]), abs=1e-5)
