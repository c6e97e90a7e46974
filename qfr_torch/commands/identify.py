"""``qfr identify``"""

from collections import Counter

import numpy as np

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.deciding import about_threshold, named_cohort
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import IdentifyOptions
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import template_rows
from qfr_torch.io.writing import box_columns
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.verifier import Verifier
from qfr_torch.report.tables import Table, as_text

_SHOWN = 20


def run(job: Job[IdentifyOptions]) -> None:
    """Writes who each face is, and prints that too if they are few."""
    options, verifier = job.options, inputs.model(job)
    if options.probes and options.data.path:
        raise InputError("data.path stands for probes=, and both are given; leave one out")
    gallery = _gallery(job, verifier)
    probes = inputs.samples_for(verifier, job, "data.path" if options.data.path else "probes")
    rule = verifier.decision_rule(gallery, fpir=options.fpir, cohort=named_cohort(job, verifier))
    found, rows = rule.identify(probes, gallery), template_rows(probes)
    columns = {"name": rows.names, "person": found.people, "outcome": found.outcomes, "score": found.scores.float()}
    job.write_table("people.csv", columns | box_columns(rows) | {"reason": found.reasons, "code": found.codes})
    inputs.failures(job, probes)
    if len(rows) <= _SHOWN:
        answers = np.select([found.outcomes == "match", found.outcomes == "no_match"], [found.people, "unknown"], "?")
        job.say(
            as_text(Table(["name", "person", "reason"], np.column_stack([rows.names, answers, found.reasons]).tolist()))
        )
    counts = Counter(found.outcomes.tolist())
    job.say(
        f"In a gallery of {len(gallery):,}, at an FPIR of {100 * options.fpir:g}%: {counts['match']:,} "
        f"of {len(rows):,} faces are named, {counts['no_match']:,} unknown and {counts['inconclusive']:,} inconclusive."
    )
    job.say(about_threshold(rule))


def _gallery(job: Job[IdentifyOptions], verifier: Verifier) -> Gallery:
    """The gallery file; or samples, of whose photos only the main faces are enrolled."""
    given = inputs.samples_or_gallery(verifier, job, "gallery")
    if not isinstance(given, Samples):
        return given
    if "photo" in given.extra:
        given = given[given.extra["photo"] == given.names]
    return verifier.enrol(given)
