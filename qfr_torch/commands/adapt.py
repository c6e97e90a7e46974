"""``qfr adapt``"""

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import AdaptOptions
from qfr_torch.commands.saving import save_model
from qfr_torch.report.tensorboard import open_writer
from qfr_torch.training.adaptation import adapt
from qfr_torch.training.unlabelled import lacks_labels


def run(job: Job[AdaptOptions]) -> None:
    """Moves a model to the samples' kind of photo."""
    verifier = inputs.model(job).cpu()
    samples = inputs.samples_for(verifier, job)
    inputs.failures(job, samples)
    samples = inputs.with_labels_that_hold(samples, job.options.labelled)
    with open_writer(*job.out.live("tensorboard")) as writer:
        adapted = adapt(verifier, samples, seed=job.options.seed, device=job.device, writer=writer)
    before, after = (float((model.trust(samples) < 1).double().mean()) for model in (verifier, adapted))
    job.say(
        f"Adapted to {len(samples):,} images, {'without' if lacks_labels(samples) else 'with'} labels. "
        f"Unfamiliar to the model: {before:.0%} of them before, {after:.0%} now."
    )
    save_model(job, adapted)
