"""What a method comes to on the data at hand: its matchers or black boxes, its projection and its sources."""

from dataclasses import replace

from qfr_torch.backends import BACKENDS
from qfr_torch.base.errors import InputError
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials
from qfr_torch.model.method import Method, Stage
from qfr_torch.model.signature import Signature
from qfr_torch.quality import SOURCES
from qfr_torch.training.options import MethodConfig

_IN_WORDS = {"embeddings": "unnormalised embeddings", "appearance": "photos"}


def settle(config: MethodConfig, trials: Trials, scores: Comparisons | None) -> tuple[Method, Signature]:
    """The method that ``config`` comes to on this data, and its input. Names whatever the data lacks."""
    method, samples = replace(config.method, sided=trials.sided), trials.samples
    name, backend = method.name, BACKENDS[method.backend.name]
    if scores is not None and config.takes_black_boxes:
        if config.matcher_options:
            raise InputError(
                f"{config.matcher_options[0]} does nothing where a black box gives the scores; leave it out"
            )
        method = replace(
            method, matchers=(), projection=None, client_thresholds=False, black_boxes=tuple(scores.matchers)
        )
    elif samples.embeddings is None:
        instead = " or a matcher's scores with data.scores=" if config.takes_black_boxes else ""
        raise InputError(
            f"{name} needs embeddings, which the data lacks; give embeddings or photos with data.path={instead}"
        )
    elif method.projection is None and _are_pixels(samples):
        method = replace(method, projection=config.pixel_projection)
    if (count := len(method.matcher_names)) > 1 and not backend.fuses:
        raise InputError(f"{name} reads one matcher, not {count}; combine several with fused or gated")

    projected = method.projection is not None
    sources = _usable(method.sources, samples, projected) or _usable(config.fallback_sources, samples, projected)
    if backend.needs_features and not sources:
        wanted = [SOURCES[source.name].column for source in (*method.sources, *config.fallback_sources)]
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


def wants_pixels(config: MethodConfig, scored: bool) -> bool:
    """Whether photos should become registered pixels for LDA, given whether a black box has ``scored`` them."""
    return config.method.projection is not None and not (scored and config.takes_black_boxes)


def needs_fitting(config: MethodConfig, samples: Samples | None) -> bool:
    """Whether the method must see training people before it can score ``samples``."""
    method = config.method
    learns = BACKENDS[method.backend.name].learns or any(matcher.learns for matcher in method.build_matchers())
    return learns or method.projection is not None or _are_pixels(samples)


def _are_pixels(samples: Samples | None) -> bool:
    return samples is not None and (samples.embedder or "").startswith("pixels")


def _usable(sources: tuple[Stage, ...], samples: Samples, projected: bool) -> tuple[Stage, ...]:
    def usable(stage: Stage) -> bool:
        source = SOURCES[stage.name](**stage.options)
        values = getattr(samples, source.column)
        return values is not None and bool(values.isfinite().any()) and source.applies(values, projected)

    return tuple(filter(usable, sources))
