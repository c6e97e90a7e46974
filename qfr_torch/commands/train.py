"""``qfr train``"""

from contextlib import nullcontext
from dataclasses import asdict

from qfr_torch.base.errors import InputError, look_up, some
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import TrainOptions
from qfr_torch.commands.saving import save_model
from qfr_torch.evaluation.protocols import PROTOCOLS
from qfr_torch.report.tables import percent
from qfr_torch.report.tensorboard import log_figures_of, open_writer
from qfr_torch.training.fitting import train_on_samples
from qfr_torch.training.options import configure
from qfr_torch.training.resolving import check_methods, wants_pixels
from qfr_torch.training.supervised import train


def run(job: Job[TrainOptions]) -> None:
    """Fits the method on all the data, having measured and calibrated it on people held out."""
    options, seed = job.options, job.options.seed
    protocol = look_up(PROTOCOLS, "protocol", options.protocol or "all")()
    (config,) = configure([options.method], options.of_methods, protocol.thresholds)
    samples, scores = inputs.labelled_data(job, wants_pixels(config, bool(options.data.scores)))
    listed = inputs.trial_list(job)
    plain = scores is None and listed is None and options.protocol in (None, "all")
    if not (plain or options.labelled):
        raise InputError("labelled=false trains on embeddings or photos alone; leave out scores, trials and protocol")
    inputs.failures(job, samples)

    from qfr_torch.training.lightning import LightningEngine

    name = config.method.name
    with open_writer(*job.out.live("tensorboard")) if job.first else nullcontext() as writer:
        engine = LightningEngine(seed, job.device, writer, name, processes=job.processes)
        if plain and samples is not None:
            samples = inputs.with_labels_that_hold(samples, options.labelled)
            verifier, left_out, assumed = train_on_samples(config, options.of_methods, samples, engine)
        else:
            trials, assumed = protocol.trials(samples, scores, listed, seed), None
            check_methods([config], options.of_methods, trials, scores)
            verifier, left_out = train(config, trials, scores, engine)
        if writer is None:
            return
        settings = {name: {"seed": seed} | config.method.backend.options}
        log_figures_of(writer, verifier.held_out.get("methods", {}), verifier.method.fmr, settings)
    left_out.warn()
    if assumed is not None:
        job.say(str(assumed))
    # A rate that was asked for and cannot be had is refused before anything is saved.
    threshold = None if options.fmr is None else verifier.threshold(options.fmr)
    save_model(job, verifier, {"left_out": asdict(left_out)} | ({"assumed": asdict(assumed)} if assumed else {}))
    if features := verifier.front_end.feature_names():
        job.say(f"\nQuality features: {some(features, 20)}.")
    if options.fmr is not None:
        job.say(f"The threshold for an FMR of {percent(options.fmr)} is {threshold:.4g}.")
