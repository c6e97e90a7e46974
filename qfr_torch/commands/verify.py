"""``qfr verify``"""

import json
import math
import re

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.deciding import about_threshold, named_cohort
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import VerifyOptions
from qfr_torch.data.samples import Samples
from qfr_torch.model.gallery import entries_of
from qfr_torch.model.verifier import Verifier
from qfr_torch.report.tables import Table, as_text, percent


def run(job: Job[VerifyOptions]) -> None:
    """Prints one decision, and what it rests on."""
    verifier = inputs.model(job)
    sides = {side: _one(job, verifier, side) for side in ("probe", "gallery")}
    rule = verifier.decision_rule(sides["gallery"], fmr=job.options.fmr, cohort=named_cohort(job, verifier))
    decision = rule.verify(sides["probe"], sides["gallery"])
    numbers = {"score": float(decision.scores), "threshold": float(decision.thresholds[0])}
    if verifier.backend.judges_quality:
        numbers |= {f"{side}_quality": float(verifier.quality(each).nanmean()) for side, each in sides.items()}
    outcome, reason = str(decision.outcomes[0]), decision.reasons[0]
    code, cohort_images = decision.codes[0], rule.thresholds.cohort_images
    if job.options.json:
        known = {name: None if math.isnan(value) else value for name, value in numbers.items()}
        about = {"fmr": rule.fmr, "calibrated": verifier.calibrated, "cohort": cohort_images or None}
        job.say(
            json.dumps(
                {
                    "outcome": outcome,
                    "reasons": re.split("; (?=the (?:probe|gallery image|same defect) )", reason) if reason else [],
                    "codes": [code] if code else [],
                    **known,
                    **about,
                }
            )
        )
        return
    labels = {"threshold": f"threshold for FMR {percent(rule.fmr)}"} | (
        {"score": "log-likelihood ratio"} if verifier.calibrated else {}
    )
    rows = [
        [labels.get(name, name.replace("_", " ")), f"{value:.4f}"]
        for name, value in numbers.items()
        if not math.isnan(value)
    ]
    job.say(as_text(Table(["decision", outcome.replace("_", " ")], rows)))
    if reason:
        job.say(f"{reason[0].upper()}{reason[1:]}.")
    if cohort_images:
        job.say(about_threshold(rule))


def _one(job: Job[VerifyOptions], verifier: Verifier, side: str) -> Samples:
    samples = inputs.samples_for(verifier, job, side)
    if (count := len(entries_of(samples))) != 1:
        raise InputError(f"{side}={getattr(job.options, side)} holds {count:,} images; name one, or use qfr score")
    return samples
