"""Choosing a command's cohort, and saying what became of its threshold."""

import warnings
from collections.abc import Callable

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import DecisionOptions, ScoreOptions
from qfr_torch.data.samples import Samples
from qfr_torch.model.cohort import NO_COHORT, CheckedCohort, check_cohort
from qfr_torch.model.decisions import DecisionRule, assess
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier


def cohort_of(
    job: Job[DecisionOptions], verifier: Verifier, own: Callable[[], CheckedCohort | None] = lambda: None
) -> CheckedCohort | None:
    """What ``cohort=`` shows; or without that option, what the job's ``own`` images do."""
    if job.options.cohort in (None, "none"):
        return own() if job.options.cohort is None else None
    if (checked := check_cohort(Scorer.of(verifier), inputs.samples_or_gallery(verifier, job, "cohort"))) is None:
        warnings.warn(NO_COHORT, stacklevel=1)
    return checked


def about_threshold(rule: DecisionRule) -> str:
    """The threshold, where it comes from, and how far a cohort moved it."""
    text, trained = (
        f"The threshold for an FMR of {100 * rule.fmr:.3g}% is {rule.threshold:.4g}",
        rule.scorer.calibration,
    )
    if rule.cohort is None:
        return f"{text}, as set in training, and not checked against a cohort."
    text += f", set from a cohort of {rule.cohort.images:,} images."
    if not trained.supports(rule.fmr):
        return text
    before = trained.threshold(rule.fmr)
    return (
        f"{text} It moved by {rule.threshold - before:+.3g} from training's, which would accept "
        f"{100 * rule.cohort.thresholds.rate_at(before):.2g}% of the cohort's impostor pairs."
    )


class Judge:
    """Decides the pairs of ``qfr score``, between ``probes`` and ``gallery``.

    If no rate was asked for and the model cannot decide at its own, there are scores and no decisions.
    """

    def __init__(
        self,
        job: Job[ScoreOptions],
        verifier: Verifier,
        probes: Samples,
        gallery: Samples | Gallery,
        own_cohort: Callable[[], CheckedCohort | None],
    ) -> None:
        self.job, self.probes, self.gallery = job, probes, gallery
        options, scorer, cohort = job.options, Scorer.of(verifier), cohort_of(job, verifier, own_cohort)
        self.rule = DecisionRule(scorer, options.fmr or verifier.method.fmr, cohort)
        if options.fpir is not None:
            self.rule = DecisionRule.for_search(scorer, options.fpir, len(entries_of(gallery)), cohort)
        try:
            self.note, self.decides = about_threshold(self.rule), True
        except InputError as refusal:
            if options.fmr is not None:
                raise
            self.note, self.decides = f"Nothing was decided, since {refusal}.", False
        self.assessed = [
            assess(scorer, side, job.processes) for side in (probes, gallery)[: 1 if gallery is probes else 2]
        ]

    def columns(self, scores: np.ndarray, rows: np.ndarray, places: np.ndarray) -> dict[str, np.ndarray]:
        """A table's last columns, for the ``scores`` (T,) of the probes ``rows`` and the entries at ``places``."""
        if not self.decides:
            return {"score": scores.astype(np.float32)}
        decide = self.rule.decide if self.job.options.top_k is None else self.rule.decide_search
        doubts = self.rule.doubts(self.probes, self.assessed[0]), self.rule.doubts(self.gallery, self.assessed[-1])
        found = decide(torch.from_numpy(scores), doubts[0][rows], doubts[1][places])
        matches, open_pairs = found.outcomes == "match", int((found.outcomes == "inconclusive").sum())
        self.job.say(f"{matches.sum():,} of {len(scores):,} are matches, and {open_pairs:,} are inconclusive.")
        return {
            "score": scores.astype(np.float32),
            "match": matches,
            "outcome": found.outcomes,
            "reason": found.reasons,
        }

    def report(self) -> None:
        """Says what the threshold is, and how many of the images are unfamiliar."""
        self.job.say(self.note)
        trust = torch.cat([each.trust[~each.failed] for each in self.assessed])
        if known := int(trust.isfinite().sum()):
            strange = int((trust < 1).sum())
            # Two in a hundred of the training images lie beyond the edge too.
            advice = " Their scores fall back toward the raw ones; qfr adapt moves the model." * (strange > known / 20)
            self.job.say(
                f"{strange:,} of {known:,} images ({strange / known:.1%}) are unlike the training data.{advice}"
            )
