"""From a method's file and a user's options to the method that is asked for. An option that does nothing is refused."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field, fields, make_dataclass, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any, cast

import numpy as np
from omegaconf import OmegaConf

from qfr_torch.backends import BACKENDS
from qfr_torch.backends.base import Backend
from qfr_torch.base.errors import InputError, look_up, unknown
from qfr_torch.base.structured import structured
from qfr_torch.matchers import MATCHERS
from qfr_torch.metrics.rates import require_rate
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.model.method import Method, Stage
from qfr_torch.projections import PROJECTIONS
from qfr_torch.quality import SOURCES

DEFAULT_METHOD = "bilinear"
_IS_CLIENT = {"global": False, "client": True}


@dataclass
class Features:
    """The names of the ``sources`` of quality features, and whether to add the features' ``squares``."""

    sources: list[str] = field(default_factory=list)
    squares: bool = False


@dataclass
class MethodFile:
    """A file in ``conf/method``. A stage is written as its ``name`` beside its options.

    Attributes:
        fallback_features: The sources to use if the data has nothing for those.
        thresholds: ``global`` or ``client``.
        black_box: Whether any matcher will do, a black box among them, in place of its own ``matchers``.
        projection_of_pixels: The projection to use, if it has none, where the embeddings are pixels.
    """

    name: str
    backend: dict[str, Any]
    matchers: list[dict[str, Any]] = field(default_factory=lambda: [{"name": "cosine"}])
    projection: dict[str, Any] | None = None
    features: Features = field(default_factory=Features)
    fallback_features: list[str] = field(default_factory=list)
    thresholds: str = "global"
    black_box: bool = True
    projection_of_pixels: str = "lda"


def known_methods() -> dict[str, dict[str, Any]]:
    """The content of each method's file, by name."""
    return _files() | methods_without_files()


def methods_without_files() -> dict[str, dict[str, Any]]:
    """A method for each back end from outside this package. It reads the features that the default method does."""
    used = {content["backend"]["name"] for content in _files().values()}
    return {
        name: {
            "name": name,
            "backend": {"name": name},
            "features": _files()[DEFAULT_METHOD]["features"] if backend.reads_features else {},
            "black_box": backend.inner_product is Backend.inner_product,
        }
        for name, backend in BACKENDS.items()
        if name not in used
    }


@cache
def _files() -> dict[str, dict[str, Any]]:
    found = sorted((files("qfr_torch.conf") / "method").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".yaml"): cast(
            dict[str, Any], OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8")))
        )
        for file in found
        if file.name.endswith(".yaml")
    }


@dataclass(frozen=True)
class MethodConfig:
    """A method as it is asked for, before :mod:`qfr_torch.training.resolving` fits it to the data.

    Attributes:
        method: With its own matchers, and with all the sources that it would like.
        fallback_features: Used if the data has nothing for any of those.
        black_box: Whether given scores take the place of its matchers.
        projection_of_pixels: Used if it has none and the embeddings are pixels.
    """

    method: Method
    fallback_features: tuple[Stage, ...] = ()
    black_box: bool = False
    projection_of_pixels: Stage | None = None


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
    options = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in options.items()
        if value is not None
    }
    chosen = {name: options[name] for name in options.keys() & {each.name for each in fields(_Choices)}}
    choices = structured(_Choices, chosen, "the method")
    require_rate(choices.fmr)
    contents = [look_up(known_methods(), "method", each) if isinstance(each, str) else each for each in methods]
    configs = [_configure(structured(MethodFile, each, "a method"), choices, options, thresholds) for each in contents]
    for name in choices.matcher:
        look_up(MATCHERS, "matcher", name)
    widest = [replace(each.method, sources=each.method.sources + each.fallback_features) for each in configs]
    refuse_idle_options(widest, options)
    return configs


def refuse_idle_options(methods: Sequence[Method], options: Mapping[str, Any]) -> None:
    """Refuses any of the user's ``options`` that acts on none of the ``methods``, as asked for or as resolved."""
    if not methods:
        return
    names = ", ".join(method.name for method in methods)
    given = {key for key, value in options.items() if value is not None}
    boxes = " behind a black box" * all(method.black_boxes for method in methods)
    if "matcher" in given:
        matchers = (options["matcher"],) if isinstance(options["matcher"], str) else tuple(options["matcher"])
        if all(method.matcher_names != matchers for method in methods):
            raise InputError(
                f"the matcher of {names} is fixed; leave out matcher=, or use bilinear, qmf, raw or a bn_ method"
            )
    if options.get("thresholds") == "client" and not any(method.client_thresholds for method in methods):
        raise InputError(f"thresholds=client does nothing for {names}{boxes}: it needs a matcher's scores in LDA space")
    known = {"matcher", "thresholds", "fmr"} | (set() if boxes else {"projection"})
    for method in methods:
        stages = method.backend, *method.matchers, method.projection, *method.sources
        known |= {name for stage in stages if stage for name in stage.options}
        known |= {"sources", "squares"} if BACKENDS[method.backend.name].reads_features else set()
    if idle := given - known:
        raise unknown(f"option of {names}{boxes}:", min(idle), known)


def _configure(file: MethodFile, choices: _Choices, options: Mapping[str, Any], thresholds: str | None) -> MethodConfig:
    file, stage = _with_choices(file, choices, options), partial(_stage, options=options)
    backend = stage(BACKENDS, "back end", file.backend)
    method = Method(
        file.name,
        backend,
        matchers=tuple(stage(MATCHERS, "matcher", matcher) for matcher in file.matchers),
        projection=None if file.projection is None else stage(PROJECTIONS, "projection", file.projection),
        sources=tuple(stage(SOURCES, "quality source", {"name": name}) for name in file.features.sources),
        squares=file.features.squares,
        client_thresholds=look_up(_IS_CLIENT, "kind of thresholds", file.thresholds),
        fmr=backend.options.get("fmr", choices.fmr),
    )
    if (kind := choices.thresholds or thresholds) is not None:
        method = _with_thresholds(method, look_up(_IS_CLIENT, "kind of thresholds", kind))
    fallback = tuple(stage(SOURCES, "quality source", {"name": name}) for name in file.fallback_features)
    pixels = None if choices.projection else _stage(PROJECTIONS, "projection", {"name": file.projection_of_pixels}, {})
    return MethodConfig(method, fallback, file.black_box, pixels)


def _with_choices(file: MethodFile, choices: _Choices, options: Mapping[str, Any]) -> MethodFile:
    """``file`` with the stages that the user chose, where it leaves a choice."""
    if choices.matcher and file.black_box:
        projection = None if choices.matcher == ["cosine"] else {"name": "lda"}
        file = replace(
            file, matchers=[{"name": name} for name in choices.matcher], projection=projection, black_box=False
        )
    if choices.projection is not None:
        file = replace(file, projection=None if choices.projection == "none" else {"name": choices.projection})
    if look_up(BACKENDS, "back end", file.backend.get("name", "")).reads_features:
        if "sources" in options:
            file = replace(file, features=replace(file.features, sources=choices.sources), fallback_features=[])
        if choices.squares is not None:
            file = replace(file, features=replace(file.features, squares=choices.squares))
    return file


def _with_thresholds(method: Method, client: bool) -> Method:
    """``method`` with that kind of thresholds, if it can have it: a client's need a matcher's scores in LDA space."""
    changed = replace(method, client_thresholds=client)
    return method if client and (method.projection is None or changed.build_backend().inner_product) else changed


def _stage(registry: Mapping[str, type], kind: str, written: Mapping[str, Any], options: Mapping[str, Any]) -> Stage:
    """The stage as it is ``written`` in a file, with those of the user's ``options`` that its constructor takes.

    The defaults of the rest are spelt out, so that a saved model does not change when a default does.
    """
    name = written.get("name", "")
    parameters = inspect.signature(look_up(registry, kind, name)).parameters.values()
    columns = [
        (
            each.name,
            _type_of(each),
            field(default_factory=partial(copy, each.default)),
        )
        for each in parameters
        if each.default is not each.empty
    ]
    values = {key: value for key, value in written.items() if key != "name"}
    values |= {key: options[key] for key, *_ in columns if options.get(key) is not None}
    return Stage(name, asdict(structured(make_dataclass("Options", columns), values, f"the {kind} {name}")))


def _type_of(parameter: inspect.Parameter) -> Any:
    """A constructor's annotation, if it is a plain type or may also be ``None``. Any other takes any value."""
    written = getattr(parameter.annotation, "__name__", str(parameter.annotation)).removesuffix(" | None")
    kind: Any = {kind.__name__: kind for kind in (bool, int, float, str)}.get(written)
    return Any if kind is None else kind | None if parameter.default is None else kind
