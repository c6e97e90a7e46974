"""``qfr evaluate``"""

from typing import Any

from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from qfr_torch.backends.engine import Engine
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.train import method_options
from qfr_torch.comparisons import Comparisons
from qfr_torch.errors import InputError
from qfr_torch.evaluation.counting import MOST_KEPT
from qfr_torch.evaluation.groups import Grouping
from qfr_torch.evaluation.outcome import Questions
from qfr_torch.evaluation.protocols import protocol_trials, suitable_protocol
from qfr_torch.evaluation.study import Study
from qfr_torch.report.page import Report, write_report
from qfr_torch.report.tables import as_text, baseline_of, finding, main_table
from qfr_torch.report.tensorboard import board, log_figures_of
from qfr_torch.samples import Samples
from qfr_torch.training.fitting import DEFAULT_METHOD
from qfr_torch.training.hygiene import clean, warn_of
from qfr_torch.training.recipes import load_recipes, needs_fitting, settle, wants_pixels
from qfr_torch.trials import Trials
from qfr_torch.verifier import Verifier


def run(job: Job) -> None:
    """Runs each method, or a trained model, through the protocol, and reports."""
    config, listed = job.config, inputs.trial_list(job)
    model = None if config.checkpoint is None else inputs.model(job)
    samples, scores = _data(job, model)
    methods = job.several("methods") or ([] if model else _default_methods(samples, scores))
    fitted = any(needs_fitting(recipe, samples) for recipe in load_recipes(methods, method_options(job, None)))
    protocol = config.protocol or ("all" if model else suitable_protocol(samples, listed is not None, fitted))
    if model is not None and protocol != "all":
        raise InputError(
            f"a checkpoint is judged on all the trials, with nothing fitted; leave out protocol={protocol}"
        )
    trials = protocol_trials(protocol, samples, scores, listed, config.seed)
    recipes = load_recipes(methods or _baseline_for(model, trials), method_options(job, protocol))
    for recipe in recipes:
        if recipe["name"] != "raw":
            settle(recipe, trials, () if scores is None else scores.matchers)  # Refuses now, not after the others ran.
    questions, failures = _questions(job, trials), inputs.failures(job, samples)

    with board(job.path("tensorboard")) as writer:
        study = Study(protocol, trials, scores, questions, lambda name: _engine(job, writer, name), job.device)
        results = {name: result for recipe in recipes for name, result in study.of_recipe(recipe).items()}
        if model is not None:
            results[model.method.name] = study.of_model(model)
        figures = {name: result.figures for name, result in results.items()}
        if (baseline := baseline_of(figures)) is not None:
            for name in results.keys() - {baseline}:
                results[name].compare_with(results[baseline], baseline)
        content: dict[str, Any] = {"protocol": protocol, "methods": figures, "failures": failures}
        if fitted:
            content["left_out_of_training"] = clean(trials)[1]
            warn_of(content["left_out_of_training"])
        if sizes := _training_sizes(job):
            content["eer_by_training_people"] = {
                recipe["name"]: {str(size): study.eer_with(recipe, size) for size in sizes} for recipe in recipes
            }
        job.write_metrics(content)
        settings = {each["name"]: {"seed": config.seed, "protocol": protocol} | each["backend"] for each in recipes}
        log_figures_of(writer, figures, settings)
        separated = (
            study.separated_qualities() if any("network" in each["backend"]["name"] for each in recipes) else None
        )
        report = Report(
            content,
            results,
            trials,
            questions,
            separated,
            OmegaConf.to_yaml(config, resolve=True),
            config.report.photos,
        )
        write_report(report, job.path("report.html"), job.path("figures"), writer)
    job.say("\n".join(["", report.scope, as_text(main_table(figures, questions.fmr)), "", finding(figures)]))


def _data(job: Job, model: Verifier | None) -> tuple[Samples | None, Comparisons | None]:
    if model is None:
        recipes = load_recipes(job.several("methods"), {"matcher": job.plain("matcher")})
        scored = bool(job.several("data.scores"))
        return inputs.labelled_data(
            job, any(wants_pixels(each) and not (scored and each["black_box"]) for each in recipes)
        )
    scores = inputs.scores(job, verifier=model)
    if scores is not None:
        model.check_scores(scores)
    return None if scores is not None and job.plain("data.path") is None else inputs.samples_for(model, job), scores


def _default_methods(samples: Samples | None, scores: Comparisons | None) -> list[str]:
    if scores is not None and len(scores.matchers) > 1 and scores.probes is not None:
        return ["raw", "fused"]
    if samples is None or samples.subjects is None:
        return ["raw"]
    return ["nc", "gd", "gated", "fused"] if samples.groups is not None and scores is None else ["raw", DEFAULT_METHOD]


def _baseline_for(model: Verifier | None, trials: Trials) -> list[str]:
    """``raw`` beside a checkpoint, unless it would need fitting or would double a very large job."""
    return ["raw"] if model is not None and model.projection is None and len(trials) <= MOST_KEPT else []


def _questions(job: Job, trials: Trials) -> Questions:
    columns = tuple(map(str, job.several("quality")))
    for name in columns:
        if trials.samples.column(name).dtype.kind not in "biuf":
            raise InputError(f"quality={name}: that column holds text, and a quality measure is a number")
    grouping = None if job.config.report.by is None else Grouping.of(trials.rows, job.config.report.by)
    return Questions(job.config.fmr or Questions.fmr, columns, grouping, job.config.seed)


def _training_sizes(job: Job) -> list[int]:
    sizes = job.several("training_people")
    if not all(type(size) is int and size > 0 for size in sizes):
        raise InputError(f"training_people must be whole numbers, such as [10,30,100], not {sizes}")
    return sizes


def _engine(job: Job, writer: SummaryWriter | None, name: str | None) -> Engine:
    from qfr_torch.training.lightning import LightningEngine

    return LightningEngine(job.config.seed, job.device, writer if name else None, name or "")
