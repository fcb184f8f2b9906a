"""Apple's MPS device, emulated on the CPU: the arithmetic is the CPU's, and the restrictions are those of MPS."""

from functools import cache
from importlib.resources import files

import torch
import yaml
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

MPS, CPU = torch.device("mps"), torch.device("cpu")
CROSS_DEVICE_FUNCTIONS = {"to", "copy_", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_mps(value):
    return isinstance(value, Tensor) and getattr(value, "_is_on_mps", False)


def is_mps_device(value):
    return isinstance(value, torch.device | str) and str(value).startswith("mps")


class EmulatedMps(TorchFunctionMode):
    """Within it, a tensor on "mps" refuses float64, conversion to NumPy, and operands that are on the CPU.

    `operators` collects the ATen operators that ran on the device.
    """

    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        inputs = tree_leaves((args, kwargs))
        if name in ("device", "_parse_to") or not any(is_on_mps(value) or is_mps_device(value) for value in inputs):
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return MPS
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert mps:0 device type tensor to numpy")
        _check_operand_devices(name, args, inputs)
        targets_mps = _targets_mps(name, args, inputs)
        cpu_args, cpu_kwargs = tree_map(lambda value: CPU if is_mps_device(value) else value, (args, kwargs))
        with _OperatorRecorder(self.operators):
            result = function(*cpu_args, **cpu_kwargs)
        if name in ("to", "cpu") and result is args[0] and targets_mps != is_on_mps(result):
            result = result.clone()
        if name == "__set__":  # Module.to assigns each parameter's data.
            args[0]._is_on_mps = True
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and targets_mps:
                if tensor.dtype == torch.float64:
                    raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
                tensor._is_on_mps = True
        return result


def _targets_mps(name, args, inputs):
    if name == "copy_":
        return is_on_mps(args[0])
    if name == "to" and isinstance(args[-1], Tensor):
        return is_on_mps(args[-1])
    return name != "cpu" and not any(isinstance(value, torch.device | str) and str(value) == "cpu" for value in inputs)


def _check_operand_devices(name, args, inputs):
    if name in CROSS_DEVICE_FUNCTIONS or (name == "__getitem__" and is_on_mps(args[0])):
        return
    if any(map(is_on_mps, inputs)) and any(isinstance(v, Tensor) and v.ndim and not is_on_mps(v) for v in inputs):
        raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found mps:0 and cpu")


class _OperatorRecorder(TorchDispatchMode):
    def __init__(self, operators):
        super().__init__()
        self._operators = operators

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self._operators.add(operator.name().removeprefix("aten::"))
        return operator(*args, **kwargs or {})


def find_operators_without_mps_kernel(operators):
    """Return those of `operators` to which the installed torch's operator table gives no kernel on MPS."""
    table = _read_operator_table()

    def has_kernel(entry):
        backends = " ".join(entry.get("dispatch", ()))
        if "MPS" in backends.replace("SparseMPS", "").replace("SparseCsrMPS", "") or "Composite" in backends:
            return True
        return has_kernel(table[entry["structured_delegate"]]) if "structured_delegate" in entry else not backends

    # MPS replaces the CPU's own attention kernel before dispatch.
    return {name for name in operators if name in table and not has_kernel(table[name]) and "_for_cpu" not in name}


@cache
def _read_operator_table():
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    return {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}
