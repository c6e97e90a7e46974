"""Samples in JSON and in torch's files, which nest lists and dictionaries in a few usual ways."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line, quoted
from qfr_torch.data.samples import NUMERIC, Samples
from qfr_torch.io.keyed_arrays import from_arrays
from qfr_torch.io.roles import Choices

_LARGEST_JSON = 1 << 30
"""Python's own numbers take several times their text."""


def read_json(path: Path, choices: Choices | None = None) -> Samples:
    """Reads one JSON value, or one on each line of a ``.jsonl``."""
    limits.check_limit(path, path.stat().st_size, _LARGEST_JSON, "bytes", "save it with numpy.savez instead")
    try:
        text = path.read_text("utf-8-sig")
        lines = path.suffix.lower() != ".json"
        content = [json.loads(line) for line in text.split("\n") if line.strip()] if lines else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({first_line(error)}); mend it") from error
    return _samples(path, content, choices)


def read_torch(path: Path, choices: Choices | None = None) -> Samples:
    """Reads what ``torch.save`` wrote of tensors and plain data, without running any code."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=False)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is a pickle of more than tensors, which could run code; if you trust it, convert it in Python: "
            "d = torch.load(FILE, weights_only=False); numpy.savez('faces.npz', embeddings=d[KEY], subjects=d[OTHER])"
        ) from error
    except Exception as error:  # torch's two formats share no narrower type.
        raise InputError(f"{path} is damaged, or not torch's format ({first_line(error)}); save it again") from error
    if isinstance(content, dict) and content.get("kind") in ("model", "gallery") and "format" in content:
        raise InputError(f"{path} is a qfr-torch {content['kind']}, and holds no samples; name the samples themselves")
    return _samples(path, content, choices)


def _samples(path: Path, content: Any, choices: Choices | None) -> Samples:
    try:
        arrays = {str(key): _array(path, values) for key, values in _columns(content).items()}
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(
            f"{path} holds neither vectors of one length, nor a vector or several for each name, nor records with the "
            "same keys; save it with numpy.savez('faces.npz', embeddings=…, subjects=…)"
        ) from error
    return from_arrays(path, arrays, choices, names_tell=True)


def _columns(content: Any) -> Mapping[Any, Any]:
    """``content`` as one list or tensor for each column."""
    if isinstance(content, Mapping):
        values = list(content.values())
        if all(isinstance(value, Mapping) for value in values):
            return {"names": list(content), **_columns(values)}
        shapes = [_shape(value) for value in values]
        if not all(shapes) or len({shape[-1] for shape in shapes}) > 1 or any(key in NUMERIC for key in content):
            return _columns(values[0]) if len(values) == 1 and isinstance(values[0][0], Mapping) else content
        if all(len(shape) == 1 or shape[0] == 1 for shape in shapes):
            return {"names": list(content), "embeddings": values}
        if len(values) == 1:
            return content
        stacks = [value if len(shape) > 1 else [value] for value, shape in zip(values, shapes, strict=True)]
        subjects = [key for key, stack in zip(content, stacks, strict=True) for _ in stack]
        return {"subjects": subjects, "embeddings": [row for stack in stacks for row in stack]}
    if _shape(content):
        return {"embeddings": content if len(_shape(content)) > 1 else [content]}
    if isinstance(content[0], Mapping):
        return {
            key: [record[key] for record in content] for key in content[0] if not isinstance(content[0][key], Mapping)
        }
    if not _shape(content[0])[1:] and not _shape(content[-1])[1:]:
        content = list(zip(*content, strict=True))
    return {f"item_{place}": values for place, values in enumerate(content)}


def _shape(value: Any) -> tuple[int, ...]:
    """That of nested numbers, by their first items; empty for anything else."""
    if isinstance(value, Tensor):
        return tuple(value.shape)
    if not isinstance(value, list | tuple) or not value:
        return ()
    if isinstance(value[0], int | float):
        return (len(value),) if isinstance(value[-1], int | float) else ()
    inner = _shape(value[0])
    return (len(value), *inner) if inner and inner == _shape(value[-1]) else ()


def _array(path: Path, values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) and values:
        if isinstance(values[0], Tensor):
            values = torch.stack(list(values))
        elif len(
            longest := max((each for each in values if isinstance(each, str)), key=len, default="")
        ) > limits.longest_text(len(values)):
            raise InputError(
                f"{path}: {quoted(longest)} has {len(longest):,} characters, which is over the limit; shorten it"
            )
    if isinstance(values, Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).detach().numpy()
    array = np.asarray(values)
    return array.astype(np.float32) if array.ndim > 1 and array.dtype.kind in "fO" else array
