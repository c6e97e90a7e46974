"""``qfr train``"""

from typing import Any

from qfr_torch.calibration import FEWEST_FALSE_MATCHES
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.outputs import save_model
from qfr_torch.distributed import rank
from qfr_torch.errors import some
from qfr_torch.evaluation.banca import BANCA
from qfr_torch.evaluation.metrics import require_support
from qfr_torch.evaluation.protocols import protocol_trials
from qfr_torch.report.tensorboard import board, log_figures_of
from qfr_torch.training.fitting import train
from qfr_torch.training.hygiene import warn_of
from qfr_torch.training.recipes import load_recipes, wants_pixels


def method_options(job: Job, protocol: str | None) -> dict[str, Any]:
    """The options for the methods' stages. Paper 2's kind of thresholds goes with each BANCA protocol."""
    options = {name: job.plain(name) for name in ("fit", "matcher", "thresholds", "fmr")} | job.plain("options")
    if protocol in BANCA:
        options["thresholds"] = options["thresholds"] or BANCA[protocol].thresholds
    return options


def run(job: Job) -> None:
    """Fits the method on all the data, having measured and calibrated it on people held out."""
    protocol, seed = job.config.protocol, job.config.seed
    (recipe,) = load_recipes([job.plain("method")], method_options(job, protocol))
    samples, scores = inputs.labelled_data(job, wants_pixels(recipe) and not job.several("data.scores"))
    trials = protocol_trials(protocol or "all", samples, scores, inputs.trial_list(job), seed)
    inputs.failures(job, samples)
    if job.config.fmr is not None:
        require_support(job.config.fmr, trials.counts()[1], FEWEST_FALSE_MATCHES)  # Held-out pairs will be fewer still.

    from qfr_torch.training.lightning import LightningEngine

    with board(job.path("tensorboard")) as writer:
        verifier, left_out = train(recipe, trials, scores, LightningEngine(seed, job.device, writer, recipe["name"]))
        log_figures_of(writer, verifier.held_out["methods"], {recipe["name"]: {"seed": seed} | recipe["backend"]})
    if features := list(dict.fromkeys(verifier.features.names(verifier.signature.measures))):
        job.say(f"Quality features: {some(features, 20)}.")
    if job.config.fmr is not None:
        job.say(f"The threshold for an FMR of {job.config.fmr:g} is {verifier.threshold(job.config.fmr):.4g}.")
    if rank() == 0:
        warn_of(left_out)
        save_model(job, verifier, {"left_out": left_out})
