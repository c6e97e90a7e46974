"""From a method's file and a user's options to the method that is asked for. An option that does nothing is refused."""

import inspect
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import asdict, dataclass, field, fields, make_dataclass, replace
from functools import partial
from typing import Any

from qfr_torch.backends import BACKENDS
from qfr_torch.base.errors import InputError, look_up, unknown
from qfr_torch.base.structured import structured
from qfr_torch.matchers import MATCHERS
from qfr_torch.metrics.rates import require_rate
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.model.method import Method, Stage
from qfr_torch.projections import PROJECTIONS
from qfr_torch.quality import SOURCES
from qfr_torch.training.method_files import MethodFile, known_methods

_IS_CLIENT = {"global": False, "client": True}


@dataclass(frozen=True)
class MethodConfig:
    """A method as it is asked for, before the data has its say; see :func:`qfr_torch.training.settling.settle`.

    Attributes:
        method: With its own matchers, and with all the sources that it would like.
        fallback_sources: Used if the data has nothing for any of those.
        takes_black_boxes: Whether given scores take the place of its matchers.
        pixel_projection: Used if it has none and the embeddings are pixels.
        matcher_options: The names of the user's options that would be lost with its matchers.
    """

    method: Method
    fallback_sources: tuple[Stage, ...] = ()
    takes_black_boxes: bool = False
    pixel_projection: Stage | None = None
    matcher_options: tuple[str, ...] = ()


@dataclass
class _Choices:
    """The options that belong to the whole method. Any other is an argument of some stage's constructor."""

    matcher: list[str] = field(default_factory=list)
    projection: str | None = None
    thresholds: str | None = None
    sources: list[str] = field(default_factory=list)
    squares: bool | None = None
    fmr: float = DEFAULT_FMR


def configure(
    methods: Iterable[str | Mapping[str, Any]], options: Mapping[str, Any], thresholds: str | None = None
) -> list[MethodConfig]:
    """Each method, given by name or as the content of its file, with those of ``options`` that it has.

    Every option must act on at least one of them. ``thresholds`` is the protocol's kind, for those that can have it.
    """
    options = {name: value for name, value in options.items() if value is not None}
    chosen = {name: options[name] for name in options.keys() & {each.name for each in fields(_Choices)}}
    choices = structured(_Choices, chosen, "the method")
    require_rate(choices.fmr)
    contents = [look_up(known_methods(), "method", each) if isinstance(each, str) else each for each in methods]
    configs = [_configure(structured(MethodFile, each, "a method"), choices, options, thresholds) for each in contents]
    if configs:
        _refuse_idle_options(configs, choices, options)
    return configs


def _configure(file: MethodFile, choices: _Choices, options: Mapping[str, Any], thresholds: str | None) -> MethodConfig:
    matchers, projection, black_box = file.matchers, file.projection, file.black_box
    if choices.matcher and file.black_box:
        matchers, black_box = [{"name": name} for name in choices.matcher], False
        projection = None if choices.matcher == ["cosine"] else {"name": "lda"}
    if choices.projection is not None:
        projection = None if choices.projection == "none" else {"name": choices.projection}
    backend = _stage(BACKENDS, "back end", file.backend, options)
    sources, fallback, features = file.features.get("sources", []), file.fallback_features, dict(file.features)
    if BACKENDS[backend.name].reads_features:
        features |= options
        sources, fallback = (choices.sources, []) if "sources" in options else (sources, fallback)
    source = partial(_stage, SOURCES, "quality source", options=features)
    client = look_up(_IS_CLIENT, "kind of thresholds", choices.thresholds or thresholds or file.thresholds)
    method = Method(
        file.name,
        backend,
        matchers=tuple(_stage(MATCHERS, "matcher", matcher, options) for matcher in matchers),
        projection=None if projection is None else _stage(PROJECTIONS, "projection", projection, options),
        sources=tuple(source({"name": name}) for name in sources),
        squares=bool(features.get("squares") if choices.squares is None else choices.squares and sources),
        client_thresholds=client and (projection is not None or file.thresholds == "client"),
        fmr=backend.options.get("fmr", choices.fmr),
    )
    if method.client_thresholds and method.build_backend().inner_product:
        method = replace(method, client_thresholds=False)
    pixels = None if choices.projection else _stage(PROJECTIONS, "projection", {"name": file.projection_of_pixels}, {})
    lost = {name for stage in (*method.matchers, method.projection) if stage for name in stage.options}
    lost |= {
        name for name, used in (("projection", method.projection), ("thresholds", method.client_thresholds)) if used
    }
    fallback_sources = tuple(source({"name": name}) for name in fallback)
    return MethodConfig(method, fallback_sources, black_box, pixels, tuple(sorted(lost & options.keys())))


def _stage(registry: Mapping[str, type], kind: str, written: Mapping[str, Any], options: Mapping[str, Any]) -> Stage:
    """The stage as it is ``written`` in a file, with those of the user's ``options`` that its constructor takes.

    The defaults of the rest are spelt out, so that a saved model does not change when a default does.
    """
    name = written.get("name", "")
    parameters = inspect.signature(look_up(registry, kind, name), eval_str=True).parameters.values()
    columns = [
        (
            each.name,
            Any if each.annotation is each.empty else each.annotation,
            field(default_factory=partial(copy, each.default)),
        )
        for each in parameters
        if each.default is not each.empty
    ]
    values = {key: value for key, value in written.items() if key != "name"}
    values |= {key: options[key] for key, *_ in columns if options.get(key) is not None}
    return Stage(name, asdict(structured(make_dataclass("Options", columns), values, f"the {kind} {name}")))


def _refuse_idle_options(configs: list[MethodConfig], choices: _Choices, options: Mapping[str, Any]) -> None:
    methods = [config.method for config in configs]
    names = ", ".join(method.name for method in methods)
    for name in choices.matcher:
        look_up(MATCHERS, "matcher", name)
    if choices.matcher and not any(list(method.matcher_names) == choices.matcher for method in methods):
        raise InputError(
            f"the matcher of {names} is fixed; leave out matcher=, or use bilinear, qmf, raw or a bn_ method"
        )
    if choices.thresholds == "client" and not any(method.client_thresholds for method in methods):
        raise InputError(
            f"thresholds=client needs a matcher in LDA space, which {names} has not; leave it out, or use gd"
        )
    known = {"matcher", "projection", "thresholds", "fmr"}
    for config in configs:
        method = config.method
        stages = method.backend, *method.matchers, method.projection, *method.sources, *config.fallback_sources
        known |= {name for stage in stages if stage for name in stage.options}
        known |= {"sources", "squares"} if BACKENDS[method.backend.name].reads_features else set()
    if idle := options.keys() - known:
        raise unknown(f"option of {names}:", min(idle), known)
