"""A module's fitted tensors, under the names that a model file holds them by.

Those names are the stored format, and never change. They are the attributes' own, unless the module has a method
``stored()`` that maps a name to a tensor or a submodule, by which an attribute can be renamed.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Stored = Mapping[str, Tensor | nn.Module | None]


def unfitted() -> Tensor:
    """A buffer whose value, and shape, come from fitting or from a saved model."""
    return nn.Buffer(torch.empty(0, dtype=torch.float32))


def parameter(*shape: int) -> nn.Parameter:
    """A parameter of zeros, in float32 whatever torch's default type is."""
    return nn.Parameter(torch.zeros(shape, dtype=torch.float32))


def stored_tensors(members: Stored) -> dict[str, Tensor]:
    """The very tensors of ``members`` and of all that they hold, by their stored names joined with dots."""
    tensors = {}
    for name, member in members.items():
        if isinstance(member, Tensor):
            tensors[name] = member
        elif member is not None:
            tensors |= {f"{name}.{inner}": tensor for inner, tensor in stored_tensors(_members(member)).items()}
    return tensors


def restore(placeholders: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> None:
    """Gives the :func:`stored_tensors` of unfitted modules the values, shapes and types of ``tensors``."""
    if placeholders.keys() != tensors.keys():
        raise KeyError(min(placeholders.keys() ^ tensors.keys()))
    for name, placeholder in placeholders.items():
        placeholder.data = tensors[name]


def _members(module: nn.Module) -> Stored:
    named: Stored = getattr(module, "stored", dict)()
    attributes: tuple[tuple[str, Tensor | nn.Module], ...] = (
        *module.named_parameters(recurse=False),
        *module.named_buffers(recurse=False),
        *module.named_children(),
    )
    known = set(map(id, named.values()))
    return {**named, **{name: member for name, member in attributes if id(member) not in known}}
