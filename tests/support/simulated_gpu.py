"""A process in which torch has a GPU, on a machine that has none.

Its tensors say that they are on cuda:0 and keep their values on the CPU. So the code under test takes its
CUDA branches, trains under CUDA's own autocast rules, and fails where it mixes devices. The kernels and the
random numbers are still the CPU's, so this says nothing of cuDNN, the compiler, memory or speed.
"""

import graphlib
import multiprocessing
import os
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tests.support.forking  # noqa: F401  (it has the fork server import torch and the other libraries)
from tests.support.shortcuts import take_shortcuts

aten = torch.ops.aten

_GPU = torch.device("cuda:0")
_CPU = torch.device("cpu")
_COPIES = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TELL_THE_HOST = {
    *(aten._local_scalar_dense, aten.equal, aten.allclose),
    *(aten.nonzero, aten.masked_select, aten.bincount, aten._unique2, aten.unique_dim),
}
"""These operators return a Python value, or a tensor whose shape depends on the values."""


@dataclass
class Outcome:
    """What a function returned, and how it used the devices."""

    value: Any = None
    gpu_steps: int = 0
    """This many backward passes began on the GPU."""
    cpu_steps: int = 0
    """This many began on the CPU."""
    waits: Counter = field(default_factory=Counter)
    """For each "file:line" outside torch, this is how often the host waited there for the GPU."""


class SimulatedGpu:
    """The handle of the process, which `simulated_gpu` gives."""

    def __init__(self, process):
        self._process = process

    def run(self, function, /, *arguments, **options):
        """Call a function in the process, and return its `Outcome` or raise its error.

        Mixing devices is an error even if the function catches it.

        The function, its arguments and its value are pickled, so it must be defined at the top of a module.
        It sees neither the test's patches nor its working directory.
        """
        return self._process.submit(_observe, function, arguments, options).result()


@contextmanager
def simulated_gpu():
    """Start a process with a simulated GPU, or skip the test if this build of torch cannot have one.

    It takes a process because torch cannot be made to forget that it has started CUDA.
    """
    if not torch.backends.cuda.is_built():
        pytest.skip("torch was built without CUDA")
    if not hasattr(torch._C, "_ensureCUDADeviceGuardSet"):
        pytest.skip("this release of torch cannot name a GPU without a driver")
    forks = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, forks, initializer=_install, initargs=(dict(os.environ),)) as process:
        yield SimulatedGpu(process)


_outcome = Outcome()
"""The call that is under way is counted in this."""
_refusals = []
"""These errors have been raised in it for breaking CUDA's rules."""


def _observe(function, arguments, options):
    global _outcome
    _outcome = Outcome()
    _refusals.clear()
    with _Dispatcher():
        _outcome.value = function(*arguments, **options)
    if _refusals:  # A search goes on after a failed trial or a failed timing, which would hide the fault.
        raise _refusals[0]
    return _outcome


class _GpuTensor(torch.Tensor):
    """To torch this is a CUDA tensor with no memory. Its values are those of the CPU tensor `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=_GPU
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    # torch does the rest without an operator, by reaching for memory that is not there.

    def __repr__(self):
        return f"{self.held!r} on {self.device}"

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(twin, self.requires_grad)
        return twin.requires_grad_(self.requires_grad)

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=_GPU)


class _Dispatcher(TorchDispatchMode):
    """This also catches the operators that make a GPU tensor without being given one."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Hiding from the compiler would import it, which takes seconds.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def _dispatch(operator, args, kwargs):
    """Hold an operator to CUDA's rules, and then run it on the values."""
    tensors = list(_tensors_in([*args, *kwargs.values()]))
    reads_gpu = any(tensor.is_cuda for tensor in tensors)
    writes_gpu = kwargs["device"].type == "cuda" if kwargs.get("device") else reads_gpu
    if not reads_gpu and not writes_gpu:
        return operator(*args, **kwargs)
    _check_devices(operator, args, kwargs, tensors)
    if _makes_the_host_wait(operator, args, kwargs):
        _count_wait()
    options = {name: _unwrapped(value) for name, value in kwargs.items()}
    if writes_gpu and "device" in options:
        options["device"] = _CPU
    result = operator(*_unwrapped(args), **options)
    if operator._schema.is_mutable and isinstance(result, torch.Tensor):
        return _changed_in_place(result, tensors)
    return _wrapped(result) if writes_gpu else result


def _check_devices(operator, args, kwargs, tensors):
    if kwargs.get("generator") is not None and kwargs["generator"].device == _CPU:
        _refuse(f"Expected a 'cuda' device type for generator but found 'cpu' in {operator}")
    if operator.overloadpacket in _COPIES:
        return
    if operator.overloadpacket in _INDEXING:  # The positions may be on the CPU.
        is_mixed = not args[0].is_cuda or any(each.is_cpu and each.ndim for each in _tensors_in(args[2:]))
    else:  # A single number on the CPU may be read, but not written.
        is_written = operator._schema.is_mutable and isinstance(args[0], torch.Tensor) and args[0].is_cpu
        is_mixed = is_written or any(tensor.is_cpu and tensor.ndim for tensor in tensors)
    if is_mixed:
        _refuse(f"Expected all tensors to be on the same device, but {operator} mixes two")


def _refuse(message):
    _refusals.append(RuntimeError(message))
    raise _refusals[-1]


def _makes_the_host_wait(operator, args, kwargs):
    """A blocking copy does so in either direction, and a mask has to be counted before it can select."""
    family = operator.overloadpacket
    if family is aten._to_copy:
        crosses = (kwargs.get("device") or args[0].device).type != args[0].device.type
        return crosses and not kwargs.get("non_blocking")
    if family is aten.copy_:
        return args[0].is_cuda != args[1].is_cuda and not any(args[2:])
    if family in _INDEXING:
        return any(index.is_cpu or index.dtype == torch.bool for index in _tensors_in(args[1]))
    return family in _TELL_THE_HOST


def _count_wait(*_):
    frame = sys._getframe()
    while frame.f_globals["__name__"] == __name__ or frame.f_globals["__name__"].startswith("torch."):
        frame = frame.f_back
    _outcome.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1


def _tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _unwrapped(value):
    if isinstance(value, list | tuple):
        return [_unwrapped(each) for each in value]
    return value.held if isinstance(value, _GpuTensor) else value


def _wrapped(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_wrapped, value))
    return _GpuTensor(value) if isinstance(value, torch.Tensor) else value


def _changed_in_place(result, tensors):
    """Return the argument that holds `result`, which an operator such as `squeeze_` may have reshaped."""
    tensor = next((each for each in tensors if _unwrapped(each) is result), None)
    if tensor is None:
        return _GpuTensor(result)
    if (tensor.shape, tensor.stride()) != (result.shape, result.stride()):
        tensor.data = _GpuTensor(result)
    return tensor


def _install(environment):
    """Give this process its GPU for good."""
    os.environ.clear()
    os.environ.update(environment, CUDA_VISIBLE_DEVICES="")  # A real GPU must stay out of it.
    take_shortcuts()
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "device": nullcontext(),
        "get_arch_list": ["sm_80"],
        "get_device_capability": (8, 0),
        "is_bf16_supported": True,
        "mem_get_info": (2**34, 2**34),
        "manual_seed": None,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.synchronize = torch.accelerator.synchronize = _count_wait
    torch.backends.cudnn.enabled = False  # Its operators have no kernels for the CPU.
    torch._C._ensureCUDADeviceGuardSet()  # Choosing the current device then needs no driver.
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device=...) then copies by an operator.
    torch.nn.Module._apply = _move_module
    torch.Tensor.backward = _backward


_torchs_move = torch.nn.Module._apply


def _move_module(module, *arguments, **options):
    """A parameter keeps its identity when it moves to a GPU. Here its class changes, which takes a swap."""
    swapped = torch.__future__.get_swap_module_params_on_conversion()
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        return _torchs_move(module, *arguments, **options)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(swapped)


def _backward(loss):
    if loss.is_cuda:
        _outcome.gpu_steps += 1
        _propagate(loss)
    else:
        _outcome.cpu_steps += 1
        torch.autograd.backward(loss)


@torch.no_grad()
def _propagate(loss):
    """Do the work of autograd's engine, which would ask the driver for its streams."""
    gradients = defaultdict(dict, {loss.grad_fn: {loss.output_nr: torch.ones_like(loss)}})
    for node in _from_the_loss_back(loss.grad_fn):
        if not (received := gradients.pop(node, None)):
            continue
        call = node if callable(node) else node.apply  # The latter is a Function that is written in Python.
        results = call(*map(received.get, range(len(node._input_metadata))))
        results = results if isinstance(results, tuple) else (results,)
        # A Python Function also answers for its arguments that are not tensors.
        for (earlier, slot), gradient in zip(node.next_functions, results, strict=False):
            if earlier is not None and gradient is not None:
                wanted = earlier._input_metadata[slot]  # Broadcasting and type promotion are undone here.
                gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                so_far = gradients[earlier].get(slot)
                gradients[earlier][slot] = gradient if so_far is None else so_far + gradient


def _from_the_loss_back(last):
    """List the nodes of a graph so that each comes after all those that send it a gradient."""
    senders = {last: []}
    unvisited = [last]
    while unvisited:
        node = unvisited.pop()
        for earlier, _ in node.next_functions:
            if earlier is not None:
                if earlier not in senders:
                    unvisited.append(earlier)
                senders.setdefault(earlier, []).append(node)
    return graphlib.TopologicalSorter(senders).static_order()
