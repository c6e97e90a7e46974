"""``qfr audit``"""

import warnings
from collections import Counter

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ModelOptions
from qfr_torch.people.audit import MOST_LABELS, Finding, list_findings
from qfr_torch.people.labels import FEWEST_LABELS, are_enough
from qfr_torch.report.tables import Table, as_text

_SHOWN = 10


def run(job: Job[ModelOptions]) -> None:
    """Writes all that is wrong with a labelled set, and prints the most certain."""
    verifier, samples = inputs.optional_model(job)
    findings = list_findings(samples, verifier, job.device)
    people = samples[samples.column("subjects") != ""].numbered()
    if not are_enough(people) and (verifier is None or len(people.unique()) > MOST_LABELS):
        remedy = "; name a model with checkpoint=" * (len(people.unique()) <= MOST_LABELS)
        warnings.warn(f"no label was judged, since under {FEWEST_LABELS} people have two images{remedy}", stacklevel=1)
    job.write_table("audit.csv", {name: [getattr(each, name) for each in findings] for name in Finding._fields})
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(each.finding for each in findings).items())
    job.say(f"Among {len(samples):,} images of {len(people.unique()):,} people it found {counts or 'nothing'}.")
    if findings:
        job.say(as_text(Table(list(Finding._fields), [[*each[:3], f"{each.score:.3f}"] for each in findings[:_SHOWN]])))
