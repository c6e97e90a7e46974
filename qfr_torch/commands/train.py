"""``qfr train``"""

from contextlib import nullcontext
from dataclasses import asdict

from qfr_torch.base.errors import look_up, some
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import TrainOptions
from qfr_torch.commands.saving import save_model
from qfr_torch.evaluation.protocols import PROTOCOLS
from qfr_torch.report.tensorboard import log_figures_of, open_writer
from qfr_torch.training.fitting import train
from qfr_torch.training.options import configure
from qfr_torch.training.resolving import check_methods, wants_pixels
from qfr_torch.training.streaming import Batches


def run(job: Job[TrainOptions]) -> None:
    """Fits the method on all the data, having measured and calibrated it on people held out."""
    options, seed = job.options, job.options.seed
    protocol = look_up(PROTOCOLS, "protocol", options.protocol or "all")()
    (config,) = configure([options.method], options.of_methods, protocol.thresholds)
    samples, scores = inputs.labelled_data(job, wants_pixels(config, bool(options.data.scores)))
    listed, plain = inputs.trial_list(job), scores is None and options.protocol in (None, "all")
    batches = Batches.of(samples, seed) if plain and samples is not None and listed is None else None
    trials = protocol.trials(samples if batches is None else batches.held, scores, listed, seed)
    check_methods([config], options.of_methods, trials, scores)
    inputs.failures(job, samples)

    from qfr_torch.training.lightning import LightningEngine

    name = config.method.name
    with open_writer(*job.out.live("tensorboard")) if job.first else nullcontext() as writer:
        engine = LightningEngine(seed, job.device, writer, name, processes=job.processes)
        verifier, left_out = train(config, trials, scores, engine, batches)
        if writer is None:
            return
        log_figures_of(writer, verifier.held_out["methods"], {name: {"seed": seed} | config.method.backend.options})
    left_out.warn()
    # A rate that was asked for and cannot be had is refused before anything is saved.
    threshold = None if options.fmr is None else verifier.threshold(options.fmr)
    save_model(job, verifier, {"left_out": asdict(left_out)})
    if features := verifier.front_end.feature_names():
        job.say(f"\nQuality features: {some(features, 20)}.")
    if threshold is not None:
        job.say(f"The threshold for an FMR of {options.fmr:g} is {threshold:.4g}.")
