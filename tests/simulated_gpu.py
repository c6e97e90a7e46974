"""A stand-in for a GPU, which computes on the CPU.

Its tensors say that they are on the device ``meta``, so the package takes its routes for a GPU. Like a GPU, it refuses
to mix them with the CPU's or to hand them to NumPy. It counts its kernels, and the times that the host would wait.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
_WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_consecutive", "bincount", "equal"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_NO_KERNEL = {"empty", "new_empty", "empty_like", "empty_strided", "_unsafe_view", "lift_fresh"}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        return OnDevice(self.held.clone())

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        with Gpu():
            return operation(*args, **kwargs or {})


class Gpu(TorchDispatchMode):
    """``kernels`` holds the name and the results' shapes of each; ``waits`` the names of those that the host waits
    for."""

    def __init__(self):
        super().__init__()
        self.kernels, self.waits = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        given = {id(each.held): each for each in tensors if isinstance(each, OnDevice)}
        there = bool(given) if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if not (given or there):
            return operation(*args, **kwargs)
        if name in _INDEXING:
            assert isinstance(args[0], OnDevice), f"{name} of the CPU's tensor by the device's"
        elif given and name != "copy_":
            assert all(isinstance(each, OnDevice) or not each.ndim for each in tensors), f"{name} mixes devices"
        masked = name == "index" and any(each.dtype == torch.bool for each in tensors[1:])
        if name in _WAITS or masked or not there or (name == "copy_" and not isinstance(args[0], OnDevice)):
            self.waits.append(name)
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        plain_args, plain_kwargs = tree_map(lambda each: getattr(each, "held", each), (args, kwargs))
        found = operation(*plain_args, **plain_kwargs)
        if not operation.is_view and name not in _NO_KERNEL:
            self.kernels.append(
                (name, [tuple(each.shape) for each in tree_leaves(found) if isinstance(each, torch.Tensor)])
            )
        if name == "copy_" or not there:
            return args[0] if name == "copy_" else found
        return tree_map(
            lambda each: (
                given[id(each)] if id(each) in given else OnDevice(each) if isinstance(each, torch.Tensor) else each
            ),
            found,
        )


class _Constructors(TorchFunctionMode):
    """What torch does with a device before any operation is dispatched."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        on_device = bool(args) and isinstance(args[0], OnDevice)
        if function is torch.Tensor.new_tensor and on_device:
            return OnDevice(args[0].held.new_tensor(*args[1:], **kwargs))
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return OnDevice(function(*args, **kwargs | {"device": "cpu"}))
        if function is torch.Tensor.tolist and on_device:
            return args[0].cpu().tolist()
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and on_device:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(
                torch.as_tensor(each) if type(each).__name__ in ("list", "ndarray") else each for each in index
            )
            values = [
                torch.tensor(each, dtype=args[0].dtype) if isinstance(each, int | float) else each for each in args[2:]
            ]
            return function(args[0], index, *values)
        return function(*args, **kwargs)


@contextmanager
def simulated_gpu(monkeypatch):
    """Yields the :class:`Gpu`. It has tensor cores, and small jobs count as large."""

    def has_tensor_cores(values):
        return not values.is_cpu and values.dtype == torch.float32

    for module in ("numerics.screening", "model.scorer"):
        monkeypatch.setattr(f"qfr_torch.{module}.has_tensor_cores", has_tensor_cores)
    monkeypatch.setattr("qfr_torch.model.scorer.WORTH_SPLITTING", 1)
    monkeypatch.setattr("qfr_torch.model.scorer._FEWEST_TO_SPLIT", 2)
    monkeypatch.setattr("qfr_torch.model.search._WORTH_SCREENING", 100)
    monkeypatch.setattr("qfr_torch.model.tiling._memory", lambda _: 2**27)
    monkeypatch.setattr("qfr_torch.model.verifier._EAGER_CALLS", float("inf"))
    with _Constructors(), Gpu() as gpu:
        yield gpu
