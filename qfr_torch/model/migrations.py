"""Bringing the content of a stored file from each format to the next.

A migration sees only plain data and tensors, and imports nothing that may change. ``tests/fixtures`` has files that
each released format's own commit wrote.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _model_1_to_2(old: Content) -> Content:
    """Format 1 kept tensors under their attribute paths, and those of the shape and appearance even if unused."""
    method, features = old["method"], old["method"]["features"]

    def stage(config: Content) -> tuple[str, Content]:
        return config["name"], {key: value for key, value in config.items() if key != "name"}

    def source(name: str) -> tuple[str, Content]:
        return name, {key: value for key, value in features.items() if key == f"{name}_energy"}

    prefixes = [
        (name, f"front_end.{name}") for name in ("projection", "features.standardiser", "matchers", "client_thresholds")
    ]
    prefixes += [("calibration", "calibration")]
    prefixes += [("backend", "backend.encoder" if method["backend"]["name"] == "bilinear" else "backend")]
    for number, name in enumerate(features["sources"]):
        prefixes.append(
            (f"features.{name}", f"front_end.features.sources.{number}{'.components' * (name == 'appearance')}")
        )
    tensors = {
        after + key.removeprefix(before): value
        for before, after in prefixes
        for key, value in old["state"].items()
        if key.startswith(f"{before}.")
    }
    renamed = {
        "backend.encoder.reliance": "backend.encoder.learnt_weight",
        "backend.encoder.projection.gauges": "backend.encoder.projection.trait_axes",
        "backend.encoder.projection.gauge_offsets": "backend.encoder.projection.trait_offsets",
    }
    return old | {
        "method": method
        | {
            "backend": stage(method["backend"]),
            "matchers": [stage(matcher) for matcher in method["matchers"]],
            "projection": method["projection"] and stage(method["projection"]),
            "sources": [source(name) for name in features["sources"]],
            "squares": features["squares"],
            "client_thresholds": method["thresholds"] == "client",
            "fmr": method["backend"].get("fmr", 1e-3),
        },
        "tensors": {renamed.get(key, key): value for key, value in tensors.items()},
    }


def _gallery_1_to_2(old: Content) -> Content:
    """Format 1 kept the mask of failures and the matchers' embeddings among the back end's codes."""
    codes = dict(old["codes"])
    apart = {
        "failed": codes.pop("failed"),
        "embeddings": codes.pop("embedding", None),
        "threshold_images": codes.pop("held", None),
    }
    return old | apart | {"codes": codes}


MIGRATIONS: list[dict[str, Callable[[Content], Content]]] = [{"model": _model_1_to_2, "gallery": _gallery_1_to_2}]
"""For each format from 1 on, how each kind of file becomes the next."""
