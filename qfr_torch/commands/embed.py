"""``qfr embed``"""

from dataclasses import replace

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import Options


def run(job: Job[Options]) -> None:
    """Turns photos into ``samples.npz``. Finished batches wait in ``out`` until it is written."""
    samples = inputs.samples(job, replace(inputs.photo_settings(job), cache=job.out.cache(".unfinished")))
    if job.first:
        samples.save(job.out.draft("samples.npz"))
    failed = inputs.failures(job, samples)
    people = "" if samples.subjects is None else f" of {len(set(samples.subjects)):,} people"
    shares = job.in_shares(len(samples[job.processes.share(len(samples))]))
    job.say(f"Embedded {len(samples) - len(failed):,} of {len(samples):,} images{people}{shares}.")
