"""libtenon through ctypes, with NumPy arrays in and out."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np

# By tn_dtype. bf16, which NumPy lacks, is read as f32.
DTYPES = (
    "- bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 - float32 float64".split()
)
TN_F32, TN_ERROR_UNSUPPORTED = 12, 9


class Dims(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int32), ("size", ctypes.c_int64 * 16)]


class TenonError(RuntimeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.is_refusal = status == TN_ERROR_UNSUPPORTED


class Model:
    """A file, loaded and planned."""

    def __init__(self, build: Path, path: Path, threads: int = 1) -> None:
        os.environ["TENON_PLUGIN_PATH"] = str(build / "modules" / ".libs")
        self.library = ctypes.CDLL(str(build / ".libs" / "libtenon.so"))
        self.library.tn_shape.restype = Dims
        self.library.tn_scope_message.restype = ctypes.c_char_p
        self.scope = self.make("tn_scope_new", None)
        self.library.tn_scope_set_threads(self.scope, threads)
        self.graph = self.make("tn_graph_load", self.scope, bytes(path))
        self.plan = self.make("tn_plan_new", self.scope, self.graph, None)
        self.check()

    def close(self) -> None:
        self.library.tn_scope_free(self.scope)

    def make(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        call = getattr(self.library, function)
        call.restype = ctypes.c_void_p
        return ctypes.c_void_p(call(*arguments))

    def check(self) -> None:
        if status := self.library.tn_scope_status(self.scope):
            raise TenonError(status, self.library.tn_scope_message(self.scope).decode())

    def tensor(self, array: Any) -> ctypes.c_void_p:
        array = np.asarray(array, order="C")
        data, shape = ctypes.c_void_p(array.ctypes.data), Dims(array.ndim, array.shape)
        return self.make("tn_from_data", self.scope, data, DTYPES.index(array.dtype.name), shape)

    def array(self, tensor: ctypes.c_void_p) -> Any:
        dtype, shape = self.library.tn_dtype_of(tensor), self.library.tn_shape(tensor)
        dtype = dtype if dtype < len(DTYPES) and DTYPES[dtype] != "-" else TN_F32
        array = np.empty(tuple(shape.size[: shape.rank]), DTYPES[dtype])
        data, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        self.library.tn_to_host(self.scope, tensor, data, size, dtype)
        return array

    def run(self, inputs: list[ctypes.c_void_p]) -> list[ctypes.c_void_p]:
        count = self.library.tn_graph_output_count(self.graph)
        given, results = (ctypes.c_void_p * len(inputs))(*inputs), (ctypes.c_void_p * count)()
        self.library.tn_plan_run(self.scope, self.plan, given, len(inputs), results, count)
        self.check()
        return [ctypes.c_void_p(result) for result in results]

    def drop(self, tensors: list[ctypes.c_void_p]) -> None:
        for tensor in tensors:
            self.library.tn_drop(self.scope, tensor)

    def __call__(self, arrays: list[Any]) -> list[Any]:
        return [self.array(t) for t in self.run([self.tensor(array) for array in arrays])]
