"""Runs a model file through libtenon in this process, on NumPy's arrays."""

import ctypes
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Pointer = ctypes.c_void_p
DTYPES = (
    "- bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 - float32 float64".split()
)


class Dims(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int32), ("size", ctypes.c_int64 * 16)]


class Plan:
    """A failure raises RuntimeError with tenon's message."""

    def __init__(self, build: Path, model: Path, threads: int = 1) -> None:
        os.environ.setdefault("TENON_PLUGIN_PATH", str(build.resolve() / "modules/.libs"))
        self.library = ctypes.CDLL(str(build / ".libs/libtenon.so"))
        self.library.tn_shape.restype = Dims
        self.library.tn_scope_message.restype = ctypes.c_char_p
        self.library.tn_graph_metadata.restype = ctypes.c_char_p
        self.root = self.make("tn_scope_new", None)
        self.library.tn_scope_set_threads(self.root, threads)
        self.graph = self.make("tn_graph_load", self.root, bytes(model))
        self.plan = self.make("tn_plan_new", self.root, self.graph, None)
        self.check(self.root)
        self.scope = self.make("tn_scope_new", self.root)
        self.output_count = self.library.tn_graph_output_count(self.graph)

    def __del__(self) -> None:
        self.library.tn_scope_free(self.root)

    def make(self, function: str, *arguments: Any) -> Pointer:
        call = getattr(self.library, function)
        call.restype = Pointer
        return Pointer(call(*arguments))

    def check(self, scope: Pointer) -> None:
        if self.library.tn_scope_status(scope):
            message = self.library.tn_scope_message(scope).decode()
            self.library.tn_scope_clear_error(scope)
            raise RuntimeError(message)

    def metadata(self, key: str) -> str:
        return (self.library.tn_graph_metadata(self.graph, key.encode()) or b"").decode()

    def tensor(self, array: Any) -> Pointer:
        array = np.array(array, order="C")
        dtype, shape = DTYPES.index(array.dtype.name), Dims(array.ndim, array.shape)
        return self.make("tn_from_data", self.scope, Pointer(array.ctypes.data), dtype, shape)

    def array(self, tensor: Pointer) -> Any:
        shape, dtype = self.library.tn_shape(tensor), self.library.tn_dtype_of(tensor)
        array = np.empty(shape.size[: shape.rank], DTYPES[dtype])
        size = ctypes.c_size_t(array.nbytes)
        self.library.tn_to_host(self.scope, tensor, Pointer(array.ctypes.data), size, dtype)
        return array

    def drop(self, tensors: Sequence[Pointer]) -> None:
        for tensor in tensors:
            self.library.tn_drop(self.scope, tensor)

    def call(self, inputs: Sequence[Pointer]) -> list[Pointer]:
        given, results = (Pointer * len(inputs))(*inputs), (Pointer * self.output_count)()
        self.library.tn_plan_run(self.scope, self.plan, given, len(given), results, len(results))
        self.check(self.scope)
        return [Pointer(result) for result in results]

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        inputs = [self.tensor(array) for array in arrays]
        outputs = self.call(inputs)
        results = [self.array(output) for output in outputs]
        self.drop([*inputs, *outputs])
        return results

    def repeater(self, arrays: Sequence[Any]) -> Callable[[], Any]:
        """A run into outputs that exist already, in one call of the library."""
        inputs = [self.tensor(array) for array in arrays]
        outputs = [self.make("tn_clone", self.scope, output) for output in self.call(inputs)]
        given, results = (Pointer * len(inputs))(*inputs), (Pointer * len(outputs))(*outputs)
        arguments = (self.scope, self.plan, given, len(given), results, len(results))
        run = self.library.tn_plan_run_into
        run(*arguments)
        self.check(self.scope)
        return lambda: run(*arguments)
