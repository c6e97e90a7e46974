"""What a method comes to on the data at hand: its matchers or black boxes, its projection and its sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qfr_torch.backends import BACKENDS
from qfr_torch.base.errors import InputError
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials
from qfr_torch.model.method import Method, Stage
from qfr_torch.model.signature import Signature
from qfr_torch.quality import SOURCES
from qfr_torch.training.options import MethodConfig, refuse_idle_options

_IN_WORDS = {"embeddings": "unnormalised embeddings", "appearance": "photos"}


def resolve_method(config: MethodConfig, trials: Trials, scores: Comparisons | None) -> tuple[Method, Signature]:
    """The method that ``config`` comes to on this data, and its input. Names whatever the data lacks."""
    method, samples = replace(config.method, sided=trials.sided), trials.samples
    name, backend = method.name, BACKENDS[method.backend.name]
    if scores is not None and config.black_box:
        method = replace(
            method, matchers=(), projection=None, client_thresholds=False, black_boxes=tuple(scores.matchers)
        )
    elif samples.embeddings is None:
        instead = " or a matcher's scores with data.scores=" if config.black_box else ""
        raise InputError(
            f"{name} needs embeddings, which the data lacks; give embeddings or photos with data.path={instead}"
        )
    elif method.projection is None and samples.are_pixels:
        method = replace(method, projection=config.projection_of_pixels)
    if (count := len(method.matcher_names)) > 1 and not backend.fuses:
        raise InputError(f"{name} reads one matcher, not {count}; combine several with fused or gated")

    projected = method.projection is not None
    sources = _usable(method.sources, samples, projected) or _usable(config.fallback_features, samples, projected)
    if backend.needs_features and not sources:
        wanted = [SOURCES[source.name].column for source in (*method.sources, *config.fallback_features)]
        needs = ", or ".join(_IN_WORDS.get(column, column) for column in wanted) or "options.sources"
        raise InputError(
            f"{name} reads each image's quality from {needs}, and the data has none; add them with data.path="
        )

    columns = {SOURCES[source.name].column for source in sources}
    scale_matters = projected or "embeddings" in columns or (backend.reads_embeddings and not method.black_boxes)
    signature = Signature.of(samples, columns if method.black_boxes else columns | {"embeddings"}, scale_matters)
    if scores is not None and method.black_boxes:
        signature = replace(signature, distance=scores.negated, missing=scores.missing_was)
    return replace(method, sources=sources), signature


def check_methods(
    configs: Sequence[MethodConfig], options: Mapping[str, Any], trials: Trials, scores: Comparisons | None
) -> None:
    """Refuses, before any is fitted, a method that the data cannot serve, and options or scores that none would use."""
    methods = [resolve_method(config, trials, scores)[0] for config in configs]
    refuse_idle_options(methods, options)
    if scores is not None and methods and not any(method.black_boxes for method in methods):
        names = ", ".join(method.name for method in methods)
        raise InputError(f"{names} scores the embeddings itself; leave out the black box's scores, or use bilinear")


def wants_pixels(config: MethodConfig, scored: bool) -> bool:
    """Whether photos should become registered pixels for LDA, given whether a black box has ``scored`` them."""
    return config.method.projection is not None and not (scored and config.black_box)


def needs_fitting(config: MethodConfig, samples: Samples | None) -> bool:
    """Whether the method must see training people before it can score ``samples``."""
    method = config.method
    learns = BACKENDS[method.backend.name].learns or any(matcher.learns for matcher in method.build_matchers())
    return learns or method.projection is not None or (samples is not None and samples.are_pixels)


def _usable(sources: tuple[Stage, ...], samples: Samples, projected: bool) -> tuple[Stage, ...]:
    def usable(stage: Stage) -> bool:
        source = SOURCES[stage.name](**stage.options)
        values = getattr(samples, source.column)
        return values is not None and bool(values.isfinite().any()) and source.applies(values, projected)

    return tuple(filter(usable, sources))
