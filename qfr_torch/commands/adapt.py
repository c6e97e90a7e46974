"""``qfr adapt``"""

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import AdaptOptions
from qfr_torch.commands.saving import save_model
from qfr_torch.report.tensorboard import open_writer
from qfr_torch.training.adaptation import adapt


def run(job: Job[AdaptOptions]) -> None:
    """Moves a model to the samples' kind of photo."""
    verifier = inputs.model(job).cpu()
    samples = inputs.samples_for(verifier, job)
    inputs.failures(job, samples)
    if not job.options.labelled:
        samples = samples.replace(subjects=None)
    with open_writer(*job.out.live("tensorboard")) as writer:
        adapted = adapt(verifier, samples, seed=job.options.seed, device=job.device, writer=writer)
    before, after = (float((model.trust(samples) < 1).double().mean()) for model in (verifier, adapted))
    job.say(
        f"Adapted to {len(samples):,} images, {'without' if samples.subjects is None else 'with'} labels. "
        f"Unfamiliar to the model: {before:.0%} of them before, {after:.0%} now."
    )
    save_model(job, adapted)
