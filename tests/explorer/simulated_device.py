"""A stand-in for a GPU, whose tensors keep their values on the CPU.

Like Apple's MPS it has no float64. Like any GPU it refuses to mix its tensors with the CPU's in
one operation, and gives none of them to NumPy.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
# These take indices or lengths from the CPU, or copy between devices.
MAY_MIX = {aten.index, aten.index_put_, aten._index_put_impl_, aten.copy_, aten._to_copy}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(),
            dtype=values.dtype, device=DEVICE,
        )  # fmt: skip
        tensor.held = values
        return tensor

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _perform(func, args, kwargs or {})


def _perform(func, args, kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    is_here = any(isinstance(t, OnDevice) for t in tensors)
    goes_here = kwargs["device"] == DEVICE if kwargs.get("device") else is_here
    if not is_here and not goes_here:
        return func(*args, **kwargs)
    strays = [t for t in tensors if not isinstance(t, OnDevice) and t.dim()]
    is_indexed_on_cpu = func.overloadpacket is aten.index and not isinstance(args[0], OnDevice)
    if is_here and strays and (func.overloadpacket not in MAY_MIX or is_indexed_on_cpu):
        raise RuntimeError(f"{func} was given tensors on two devices.")
    plain, keywords = tree_map_only(OnDevice, lambda t: t.held, (args, kwargs))
    result = func(*plain, **keywords | ({"device": "cpu"} if kwargs.get("device") else {}))
    if func.overloadpacket is aten.copy_:
        return args[0]
    if not goes_here:
        return result
    wrapped = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(func, args, kwargs, wrapped) if is_here else wrapped


class Simulation(TorchDispatchMode):
    """While this is entered, `.to(DEVICE)` and `device=DEVICE` make such tensors."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _perform(func, args, kwargs or {})
