"""From a method's config, a user's options and the data at hand to the method that is fitted."""

import inspect
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any, cast

from omegaconf import OmegaConf

from qfr_torch.backends import BACKENDS
from qfr_torch.errors import InputError, unknown
from qfr_torch.matchers import MATCHERS
from qfr_torch.method import Method
from qfr_torch.projection import PROJECTIONS
from qfr_torch.quality.features import COLUMN_OF, QualityFeatures
from qfr_torch.samples import Samples
from qfr_torch.signature import Signature, is_unit_length, norm_range
from qfr_torch.trials import Trials

Recipe = dict[str, Any]
"""The content of a file in ``conf/method``, with every option filled in."""

_FOLDER = files("qfr_torch.conf") / "method"
METHODS = sorted(file.name.removesuffix(".yaml") for file in _FOLDER.iterdir() if file.name.endswith(".yaml"))
_ALWAYS_ACCEPTED = ("matcher", "projection", "thresholds", "fmr")
_NEEDS = {"measures": "features", "norm": "unnormalised embeddings", "shape": "landmarks", "appearance": "photos"}


def load_recipes(methods: Iterable[str | Mapping[str, Any]], options: Mapping[str, Any]) -> list[Recipe]:
    """The recipe of each method, given by name or as a config, with ``options`` set on every stage that has them.

    Three options pick stages: ``matcher`` (a name or several), ``projection`` (``lda``, ``pca``, ``none``) and
    ``thresholds``.
    """
    options = {name: value for name, value in options.items() if value is not None}
    recipes = [_with_stages(_read(method), options) for method in methods]
    stages = [stage for recipe in recipes for stage in _stages(recipe)]
    for name, value in options.items():
        holders = [stage for stage in stages if name in stage and name != "name"]
        if not holders and name not in _ALWAYS_ACCEPTED:
            known = {key for stage in stages for key in stage if key != "name"} | {*_ALWAYS_ACCEPTED}
            raise unknown(f"option of {', '.join(recipe['name'] for recipe in recipes)}:", name, known)
        for stage in holders:
            if not _is_like(value, stage[name]):
                raise InputError(f"the option {name} cannot be {value!r}; its default is {stage[name]!r}")
            stage[name] = value
    return recipes


def wants_pixels(recipe: Recipe) -> bool:
    """Whether the method is one of paper 2's, which take registered pixels rather than a network's embedding."""
    return recipe["projection"] is not None


def needs_fitting(recipe: Recipe, samples: Samples | None) -> bool:
    """Whether the method must see training people before it can score ``samples``."""
    return BACKENDS[recipe["backend"]["name"]].learns or wants_pixels(recipe) or _are_pixels(samples)


def settle(recipe: Recipe, trials: Trials, black_boxes: Iterable[str] = ()) -> tuple[Method, Signature]:
    """The method that ``recipe`` comes to on this data, and its input. Names whatever the data lacks."""
    name, samples, backend = recipe["name"], trials.samples, BACKENDS[recipe["backend"]["name"]]
    boxes = list(black_boxes) if recipe["black_box"] else []
    if not boxes and samples.embeddings is None:
        instead = " or a matcher's scores with data.scores=" if recipe["black_box"] else ""
        raise InputError(
            f"{name} needs embeddings, which the data lacks; give embeddings or photos with data.path={instead}"
        )
    matchers = [] if boxes else [dict(matcher) for matcher in recipe["matchers"]]
    if len(boxes or matchers) > 1 and not backend.fuses:
        raise InputError(f"{name} reads one matcher, not {len(boxes or matchers)}; combine several with fused or gated")
    projection = None if boxes else recipe["projection"]
    if projection is None and not boxes and _are_pixels(samples):
        projection = _named(PROJECTIONS, "projection", {"name": recipe["projection_of_pixels"]})
    wanted = [recipe["features"]["sources"], recipe["fallback_features"]]
    sources = next(filter(None, (_available(sources, samples, projection is not None) for sources in wanted)), [])
    if backend.needs_features and not sources:
        columns = ", or ".join(_NEEDS[source] for sources in wanted for source in sources)
        raise InputError(
            f"{name} reads each image's quality from {columns}, and the data has none; add them with data.path="
        )
    thresholds = "global" if boxes else recipe["thresholds"]
    features = recipe["features"] | {"sources": sources}
    method = Method(name, recipe["backend"], matchers, projection, features, thresholds, boxes, trials.sided)
    reads_embeddings = not boxes and backend.reads_embeddings
    scale_matters = reads_embeddings or projection is not None or "norm" in sources
    columns_read = {COLUMN_OF[source] for source in sources} | (set() if boxes else {"embeddings"})
    return method, Signature.of(samples, columns_read, scale_matters)


def _read(method: str | Mapping[str, Any]) -> Recipe:
    if isinstance(method, str):
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        method = cast(Recipe, OmegaConf.to_container(OmegaConf.create((_FOLDER / f"{method}.yaml").read_text("utf-8"))))
    recipe: Recipe = {"matchers": [{"name": "cosine"}], "projection": None, "features": {}, "fallback_features": []}
    return recipe | {"thresholds": "global", "black_box": True, "projection_of_pixels": "lda"} | dict(method)


def _with_stages(recipe: Recipe, options: Mapping[str, Any]) -> Recipe:
    if "matcher" in options and recipe["black_box"]:
        names = [options["matcher"]] if isinstance(options["matcher"], str) else list(options["matcher"])
        recipe |= {"matchers": [{"name": name} for name in names], "black_box": False}
        recipe["projection"] = None if names == ["cosine"] else {"name": "lda"}
    if "projection" in options:
        recipe["projection"] = None if options["projection"] == "none" else {"name": options["projection"]}
    if "thresholds" in options and wants_pixels(recipe):
        recipe["thresholds"] = options["thresholds"]
    if recipe["thresholds"] not in ("global", "client"):
        raise unknown("kind of thresholds", recipe["thresholds"], ("global", "client"))
    return recipe | {
        "backend": _named(BACKENDS, "back end", recipe["backend"]),
        "matchers": [_named(MATCHERS, "matcher", matcher) for matcher in recipe["matchers"]],
        "projection": recipe["projection"] and _named(PROJECTIONS, "projection", recipe["projection"]),
        "features": _defaults(QualityFeatures, recipe["features"]),
    }


def _is_like(value: Any, default: Any) -> bool:
    """Whether ``value`` is of the kind of ``default``. The options that default to ``None`` are numbers or switches."""
    kinds = {type(None): (int, float, bool), float: (int, float), tuple: (tuple, list), list: (tuple, list)}
    return type(value) in kinds.get(type(default), (type(default),))


def _stages(recipe: Recipe) -> list[dict[str, Any]]:
    return [recipe["backend"], *recipe["matchers"], recipe["projection"] or {}, recipe["features"]]


def _named(table: Mapping[str, type], kind: str, stage: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(stage)
    if (name := options.pop("name", None)) not in table:
        raise unknown(kind, name, table)
    return {"name": name} | _defaults(table[name], options)


def _defaults(stage: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """``options`` and the defaults of the rest, so that a saved model does not change when a default does."""
    parameters = inspect.signature(stage).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if strays := options.keys() - defaults.keys():
        raise unknown(f"option of {stage.__name__}:", min(strays), defaults)
    return defaults | dict(options)


def _are_pixels(samples: Samples | None) -> bool:
    return samples is not None and (samples.embedder or "").startswith("pixels")


def _available(sources: Iterable[str], samples: Samples, projected: bool) -> list[str]:
    def usable(source: str) -> bool:
        if source not in COLUMN_OF:
            raise unknown("source of features", source, COLUMN_OF)
        values = getattr(samples, COLUMN_OF[source])
        if values is None or not values.isfinite().any():
            return False
        if source == "norm":
            return projected or not is_unit_length(norm_range(values))
        # Two points have no shape: alignment leaves nothing of them.
        return source != "shape" or values.shape[1] > 2

    return [source for source in sources if usable(source)]
