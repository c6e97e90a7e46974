"""Choosing a command's cohort, and saying what became of its threshold."""

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import DecisionOptions, ScoreOptions
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.model.cohort import Cohort
from qfr_torch.model.decisions import DecisionRule, find_issues
from qfr_torch.model.gallery import Gallery, people_of
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier


def named_cohort(job: Job[DecisionOptions], verifier: Verifier) -> Samples | Gallery | None:
    """The images that ``cohort=`` names, if any."""
    return None if job.options.cohort in (None, "none") else inputs.samples_or_gallery(verifier, job, "cohort")


def about_threshold(rule: DecisionRule) -> str:
    """The threshold, what it was checked against, and how far that moved it."""
    text = f"The threshold for an FMR of {100 * rule.fmr:.3g}% is {rule.threshold:.4g}"
    images = rule.thresholds.cohort_images
    checks = [f"a cohort of {images:,} images"] if images else []
    if by_probe := rule.watch_list is not None and rule.watch_list.references is not None:
        checks.append("the gallery's own people")
    if not checks:
        return f"{text}, as set in training, and not checked against a cohort."
    moved = rule.threshold - rule.thresholds.of_training(rule.fmr)
    text += f", checked against {' and '.join(checks)}. "
    text += f"It moved by {moved:+.3g} from training's." if moved else "Training's threshold holds."
    return text + " A face that resembles many of them needs more." * by_probe


class Judge:
    """Decides the pairs of ``qfr score``, between ``probes`` and ``gallery``.

    If no rate was asked for and the model cannot decide at its own, there are scores and no decisions.

    Args:
        own: The job as a cohort, which is used unless ``cohort=`` is given.
    """

    def __init__(
        self,
        job: Job[ScoreOptions],
        verifier: Verifier,
        probes: Samples,
        gallery: Samples | Gallery,
        own: Cohort | Comparisons,
    ) -> None:
        self.job, self.probes, self.gallery = job, probes, gallery
        fmr, fpir, cohort = job.options.fmr, job.options.fpir, named_cohort(job, verifier)
        self.rule: DecisionRule | None = None
        try:
            own_job = own if job.options.cohort is None else None
            self.rule = verifier.decision_rule(gallery, fmr=fmr, fpir=fpir, cohort=cohort, job=own_job)
            self.note = about_threshold(self.rule)
        except InputError as refusal:
            if fmr is not None or fpir is not None or verifier.calibration.supports(verifier.method.fmr):
                raise
            self.note = f"Nothing was decided, since {refusal}."
        scorer, watch_list = Scorer.of(verifier), None if self.rule is None else self.rule.watch_list
        self.issues = [find_issues(scorer, probes, watch_list, job.processes)]
        if gallery is not probes:
            self.issues.append(find_issues(scorer, gallery, None, job.processes))

    def columns(self, scores: np.ndarray, rows: np.ndarray, places: np.ndarray) -> dict[str, np.ndarray]:
        """A table's last columns, for the ``scores`` (T,) of the probes ``rows`` and the entries at ``places``."""
        if self.rule is None:
            return {"score": scores.astype(np.float32)}
        pairs = torch.from_numpy(scores), self.issues[0][rows], self.issues[-1][places]
        if self.job.options.top_k is None:
            found = self.rule.decide(*pairs)
        else:
            found = self.rule.decide_hits(*pairs, self.probes, rows, people_of(self.gallery)[places])
        matches, open_pairs = found.outcomes == "match", int((found.outcomes == "inconclusive").sum())
        self.job.say(f"{matches.sum():,} of {len(scores):,} are matches, and {open_pairs:,} are inconclusive.")
        return {
            "score": scores.astype(np.float32),
            "match": matches,
            "outcome": found.outcomes,
            "reason": found.reasons,
            "code": found.codes,
        }

    def report(self) -> None:
        """Says what the threshold is, and how many of the images are unfamiliar."""
        self.job.say(self.note)
        unfamiliar = np.concatenate([each.unfamiliar[~each.unusable] for each in self.issues])
        if unfamiliar.any():
            # Two in a hundred of the training images lie beyond the edge too.
            advice = " They need higher scores to match; qfr adapt moves the model." * bool(unfamiliar.mean() > 0.05)
            self.job.say(
                f"{unfamiliar.sum():,} of {len(unfamiliar):,} images ({unfamiliar.mean():.1%}) are unlike the training "
                f"data.{advice}"
            )
