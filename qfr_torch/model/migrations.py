"""Bringing the content of a stored file from each format to the next.

A migration sees only plain data and tensors, and imports nothing of this package. ``tests/fixtures`` has files that
each released format's own commit wrote.
"""

from collections.abc import Callable
from typing import Any

import torch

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
        "backend.encoder.assessor.whitening": "backend.encoder.assessor.familiarity.whitening",
        "backend.encoder.assessor.whitened_offset": "backend.encoder.assessor.familiarity.offset",
    }
    tensors |= _unguarded_features(old["state"]["features.standardiser.centre"])
    if method["backend"]["name"] == "bilinear":
        tensors["backend.encoder.assessor.familiarity.width"] = old["state"]["backend.reliance"].new_tensor(1.2)
        own = "backend.encoder.projection."
        weight, nuisance, offset = (tensors.pop(own + name) for name in ("weight", "nuisance", "offset"))
        tensors[own + "weight"] = torch.cat([weight, -nuisance, -offset[:, None]], 1) if len(weight) else weight
        tensors[own + "subspace.basis"] = old["state"]["backend.reliance"].new_empty(0)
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
            "labelled": True,
        },
        "signature": old["signature"] | {"scales": _scales_of_measures(old), "sketches": (), "defects": ()},
        "tensors": {renamed.get(key, key): value for key, value in tensors.items()},
    }


def _unguarded_features(centre: torch.Tensor) -> Content:
    """Features that reach the back end as they did: never replaced, and clamped at 8 deviations.

    Format 1 kept no covariance of them, so the familiar ones are those in a ball, which holds about 99% of real photos.
    """
    count = len(centre)
    tensors = {
        "familiarity.whitening": torch.eye(count, dtype=centre.dtype) / (count**0.5 + 4.5),
        "familiarity.offset": torch.zeros_like(centre),
        "familiarity.width": centre.new_tensor(1.2),
        "camera_specific": torch.ones_like(centre),
        "replaced": torch.zeros_like(centre),
        "typical": torch.zeros_like(centre),
        "limits": centre.new_tensor([[-8.0], [8.0]]).repeat(1, count),
    }
    return {f"front_end.features.{name}": tensor for name, tensor in tensors.items()}


def _scales_of_measures(old: Content) -> list[list[float]] | None:
    """The mean and the deviation of the samples' own features, from among those of all the sources."""
    state, sources = old["state"], old["method"]["features"]["sources"]
    if "measures" not in sources:
        return None
    widths = {
        "norm": 1,
        "shape": len(state["features.shape.components.axes"]),
        "appearance": len(state["features.appearance.axes"]),
    }
    start = sum(widths[name] for name in sources[: sources.index("measures")])
    centre, gain = (
        state[f"features.standardiser.{name}"][start:][: old["signature"]["shapes"]["features"][0]]
        for name in ("centre", "gain")
    )
    return [centre.tolist(), gain.reciprocal().nan_to_num(posinf=0).tolist()]


def _gallery_1_to_2(old: Content) -> Content:
    """Format 1 kept the mask of failures and the matchers' embeddings among the back end's codes, and no trust."""
    codes = dict(old["codes"])
    apart = {
        "failed": codes.pop("failed"),
        "embeddings": codes.pop("embedding", None),
        "threshold_images": codes.pop("held", None),
    }
    unassessed = {"trust": torch.full(apart["failed"].shape, torch.nan, dtype=torch.float32), "description": None}
    return old | apart | unassessed | {"codes": codes, "retake": None, "images": None}


MIGRATIONS: list[dict[str, Callable[[Content], Content]]] = [{"model": _model_1_to_2, "gallery": _gallery_1_to_2}]
"""For each format from 1 on, how each kind of file becomes the next."""
