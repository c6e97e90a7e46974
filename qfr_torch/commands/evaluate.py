"""``qfr evaluate``"""

from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from qfr_torch.backends.engine import Engine
from qfr_torch.base.errors import InputError, look_up
from qfr_torch.base.files import distinct_stems, existing
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import EvaluateOptions
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.sketch import shares_images
from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.grouping import Grouping
from qfr_torch.evaluation.protocols import PROTOCOLS, suitable_protocol
from qfr_torch.evaluation.record import record_of
from qfr_torch.evaluation.results import MethodResult
from qfr_torch.evaluation.split_results import Analyses
from qfr_torch.evaluation.study import Study, embedded_like, shows_each_box
from qfr_torch.io.samples import read_samples
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.model.trial_scorer import MOST_KEPT
from qfr_torch.model.verifier import Verifier
from qfr_torch.report.headline import baseline_of
from qfr_torch.report.page import Report, write_report
from qfr_torch.report.tables import accept_table, as_text, main_table, network_table, threshold_table
from qfr_torch.report.tensorboard import log_figures_of, open_writer
from qfr_torch.training.cleaning import clean
from qfr_torch.training.options import DEFAULT_METHOD, MethodConfig, configure
from qfr_torch.training.resolving import check_methods, needs_fitting, wants_pixels


def run(job: Job[EvaluateOptions]) -> None:
    """Runs each method, or a trained model, through the protocol, and reports."""
    options, listed = job.options, inputs.trial_list(job)
    if any(size < 1 for size in options.training_people):
        raise InputError(f"training_people must be 1 or more, such as [10,30,100], not {options.training_people}")
    model = None if options.checkpoint is None else inputs.model(job)
    samples, scores = _data(job, model)
    methods = options.methods or ([] if model else _default_methods(samples, scores))
    fitted = any(needs_fitting(config, samples) for config in configure(methods, options.of_methods))
    name = options.protocol or (
        "all"
        if model
        else suitable_protocol(samples, listed or (scores if scores and scores.folds is not None else None), fitted)
    )
    protocol = look_up(PROTOCOLS, "protocol", name)()
    if model is not None and name != "all":
        raise InputError(f"a checkpoint is judged on all the trials, with nothing fitted; leave out protocol={name}")
    trials = protocol.trials(samples, scores, listed, options.seed)
    configs = configure(methods or _baseline_for(model, trials), options.of_methods, protocol.thresholds)
    check_methods([each for each in configs if not shows_each_box(each, scores)], options.of_methods, trials, scores)
    others = _other_networks(job, samples, scores)
    analyses, failures = _analyses(options, trials, model), inputs.failures(job, samples)

    with open_writer(*job.out.live("tensorboard")) if job.first else nullcontext() as writer:
        study = Study(protocol, trials, scores, analyses, partial(_engine, job, writer), job.device, job.processes)
        studies = {"": study}
        for path, other in zip(options.versus, others, strict=True):
            studies[path] = replace(study, trials=protocol.trials(other, None, listed, options.seed))
        results = _results(studies, options, configs, model)
        figures = {method: result.figures for method, result in results.items()}
        content: dict[str, Any] = {"protocol": name, "methods": figures, "failures": failures}
        content["test"] = record_of(trials, analyses.grouping, _inputs(options, samples))
        if model is not None and any(
            shares_images(trials.samples, each) for each in model.front_end.signature.sketches
        ):
            content["trained_on_these_images"] = True
            figures[model.method.name].pop("gain", None)
        if fitted and trials.people is not None:
            _, left_out = clean(trials)
            left_out.warn()
            content["left_out_of_training"] = asdict(left_out)
        if options.training_people:
            content["eer_by_training_people"] = {
                config.method.name: {str(size): study.eer_with(config, size) for size in options.training_people}
                for config in configs
            }
        if writer is None:
            return
        job.write_metrics(content)
        shared = {"seed": options.seed, "protocol": name}
        log_figures_of(
            writer, figures, analyses.fmr, {each.method.name: shared | each.method.backend.options for each in configs}
        )
        separated, yaml = study.quality_labels(configs), OmegaConf.to_yaml(job.config, resolve=True)
        report = Report(content, results, trials, analyses, separated, yaml, options.report.photos)
        write_report(report, job.out.draft("report.html"), job.out.draft("figures"), writer)
    shown = [main_table(figures, analyses.fmr), network_table(figures)]
    shown += [accept_table(figures)] * (listed is not None) + [threshold_table(figures)] * (scores is not None)
    job.say("\n".join(["", *report.headline, "", report.scope]))
    job.say("\n\n".join(as_text(table) for table in shown if table.rows))


def _results(
    studies: dict[str, Study], options: EvaluateOptions, configs: list[MethodConfig], model: Verifier | None
) -> dict[str, MethodResult]:
    """Each method's result on each network, with its gain over the baseline and over itself on the first network."""
    found = [
        {name: result for config in configs for name, result in study.of_method(config).items()}
        for study in studies.values()
    ]
    results, study = found[0], studies[""]
    if options.versus:
        stems = distinct_stems([Path(str(path)) for path in (options.data.path, *options.versus)])
        results = {
            f"{name}:{stem}": result for stem, own in zip(stems, found, strict=True) for name, result in own.items()
        }
        for name, result in (each for own in found[1:] for each in own.items()):
            result.compare_with(found[0][name], f"{name}:{stems[0]}", "versus")
    if model is not None:
        results[model.method.name] = study.of_model(model)
    if (baseline := baseline_of({name: result.figures for name, result in results.items()})) is not None:
        for name in results.keys() - {baseline}:
            results[name].compare_with(results[baseline], baseline)
    return results


def _other_networks(job: Job[EvaluateOptions], samples: Samples | None, scores: Comparisons | None) -> list[Samples]:
    paths = job.options.versus
    if not paths:
        return []
    if samples is None or scores is not None or job.options.checkpoint is not None or job.options.data.path is None:
        raise InputError("versus= compares embeddings with those of data.path=, and goes with no scores or checkpoint")
    return [embedded_like(samples, read_samples(path), path) for path in paths]


def _inputs(options: EvaluateOptions, samples: Samples | None) -> dict[str, list[Path]]:
    """The files that a result rests on, under their options."""
    data = options.data
    named: dict[str, list[str | None]] = {
        "checkpoint": [options.checkpoint],
        "data.path": [data.path],
        "data.labels": [data.labels],
        "data.features": [data.features],
        "data.scores": [*data.scores, data.genuine, data.impostor],
        "trials": [options.trials],
        "versus": [*options.versus],
        "embedder.path": [options.embedder.get("path")],
    }
    files = {option: [existing(path, folder_too=True) for path in paths if path] for option, paths in named.items()}
    if samples is not None and "path" in samples.extra and any(path.is_dir() for path in files["data.path"]):
        files["data.path"] = [*map(Path, samples.extra["path"].tolist())]
    files["trials"] = [
        file for path in files["trials"] for file in (sorted(path.glob("*/*.txt")) if path.is_dir() else [path])
    ]
    return files


def _data(job: Job[EvaluateOptions], model: Verifier | None) -> tuple[Samples | None, Comparisons | None]:
    options = job.options
    if model is None:
        configs = configure(options.methods, options.of_methods)
        return inputs.labelled_data(job, any(wants_pixels(config, bool(options.data.scores)) for config in configs))
    idle = [name for name, value in options.of_methods.items() if value is not None and name != "fmr"]
    if idle and not options.methods:
        raise InputError(f"a checkpoint is judged as it was trained; leave out {idle[0]}=")
    scores = inputs.scores(job, model)
    if scores is not None:
        model.front_end.check_scores(scores)
    return None if scores is not None and options.data.path is None else inputs.samples_for(model, job), scores


def _default_methods(samples: Samples | None, scores: Comparisons | None) -> list[str]:
    if scores is not None and len(scores.matchers) > 1 and scores.probes is not None:
        return ["raw", "fused"]
    if samples is None or samples.subjects is None:
        return ["raw"]
    return ["nc", "gd", "gated", "fused"] if samples.groups is not None and scores is None else ["raw", DEFAULT_METHOD]


def _baseline_for(model: Verifier | None, trials: Trials) -> list[str]:
    """``raw`` beside a checkpoint, unless it would need fitting or would double a very large job."""
    return ["raw"] if model is not None and model.method.projection is None and len(trials) <= MOST_KEPT else []


def _analyses(options: EvaluateOptions, trials: Trials, model: Verifier | None) -> Analyses:
    for name in options.quality:
        if trials.samples.column(name).dtype.kind not in "biuf":
            raise InputError(f"quality={name}: that column holds text, and a quality measure is a number")
    grouping = None if options.report.by is None else Grouping.of(trials.rows, options.report.by)
    fmr = options.fmr or (DEFAULT_FMR if model is None else model.method.fmr)
    return Analyses(fmr, tuple(options.quality), grouping, options.seed)


def _engine(job: Job[EvaluateOptions], writer: SummaryWriter | None, name: str | None) -> Engine:
    from qfr_torch.training.lightning import LightningEngine

    return LightningEngine(job.options.seed, job.device, writer if name else None, name or "")
