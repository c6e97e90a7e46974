import numpy as np

from qfr_torch.data.assembly import define_trials
from qfr_torch.evaluation.identification import identification_figures, search, watch_list
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer


def test_watch_list_figures_equal_brute_force(fitted, faces, cut_tiles):
    verifier, trials = fitted("raw"), define_trials(faces)
    cut_tiles((50, 7))
    listed = watch_list(trials, seed=0)
    probes, gallery = trials.samples[listed.probes], trials.samples[listed.gallery]
    scores, mates = verifier.score(probes, gallery).numpy(), probes.subjects[:, None] == gallery.subjects
    ranks, rivals = (scores >= scores[mates][:, None]).sum(1), np.where(mates, -np.inf, scores).max(1)
    threshold = np.sort(rivals)[-17]
    figures = identification_figures([search(TrialScorer(Scorer.of(verifier), trials), listed)])
    assert (len(gallery), len(set(gallery.subjects)), len(probes)) == (32, 32, 160)
    assert figures["rank"] == {str(k): np.mean(ranks <= k) for k in (1, 5, 10)}
    assert figures["fnir_at_fpir"]["0.1"] == np.mean((scores[mates] <= threshold) | (ranks > 1))
