"""libtenon through ctypes: its operator registry, and calls and plans to time."""

import ctypes
import hashlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from dtypes import DTYPES

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon"

CODES = {dtype: code for code, dtype in enumerate(DTYPES.values(), 1)}
ELEMENTWISE, EVALUATED = 1, 8
INT, FLOAT, STRING, INTS, FLOATS = range(1, 6)


class Refused(Exception):
    """One side does not take a call."""


class Dims(ctypes.Structure):
    _fields_ = [("rank", c_int32), ("size", c_int64 * 16)]


class Value(ctypes.Union):
    _fields_ = [
        ("integer", c_int64),
        ("real", c_double),
        ("string", c_char_p),
        ("ints", POINTER(c_int64)),
        ("floats", POINTER(c_double)),
    ]


class Attr(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_int32), ("count", c_int32), ("value", Value)]


class Definition(ctypes.Structure):
    """The start of tn_op_def, which grows only at its end."""

    _fields_ = [
        ("size", c_size_t),
        *((name, c_char_p) for name in ("name", "summary", "inputs")),
        *((name, c_int32) for name in ("output_count", "attr_count")),
        ("attrs", POINTER(Attr)),
        ("flags", ctypes.c_uint32),
        ("dtypes", c_uint64),
        *((name, c_void_p) for name in ("data", "types", "shapes", "view", "decompose")),
        ("cases", c_char_p),
        ("tolerance", c_double),
    ]


class BlobOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("strides", POINTER(c_int64)), ("unused", c_void_p * 3)]


class TimedCall(ctypes.Structure):
    _fields_ = [
        ("op", c_void_p),
        ("plan", c_void_p),
        ("inputs", POINTER(c_void_p)),
        ("attrs", POINTER(Attr)),
        *((name, c_int32) for name in ("input_count", "attr_count", "output_count")),
        ("outputs", c_void_p * 16),
        ("kernels", ctypes.c_char * 512),
    ]


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: list[str]  # with their marks
    attributes: dict[str, int]  # the kind of each
    dtypes: list[str]
    outputs: int = 1
    elementwise: bool = False
    cases: str = ""
    tolerance: float = 64


def dims_of(values: Sequence[int]) -> Dims:
    return Dims(len(values), (c_int64 * 16)(*values))


def attr_of(name: str, kind: int, value: Any) -> Attr:
    if kind == STRING:
        return Attr(name.encode(), kind, 0, Value(string=value.encode()))
    if kind == FLOAT:
        return Attr(name.encode(), kind, 0, Value(real=value))
    if kind == INT:
        return Attr(name.encode(), kind, 0, Value(integer=CODES.get(value, value)))
    member, element = ("ints", c_int64) if kind == INTS else ("floats", c_double)
    return Attr(name.encode(), kind, len(value), Value(**{member: (element * len(value))(*value)}))


def build_timer(build: Path) -> Path:
    source, libraries = HERE / "timer.c", build.resolve() / ".libs"
    digest = hashlib.sha256(f"{libraries} {source.read_text()}".encode()).hexdigest()[:12]
    timer = CACHE / "timers" / f"{digest}.so"
    if not timer.exists():
        timer.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-O2", "-shared", "-fPIC", f"-I{HERE.parents[2] / 'include'}"]
        links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltenon"]
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, *flags, str(source), *links, "-o", str(timer)], check=True)
    return timer


class Tenon:
    def __init__(self, build: Path, device: str, threads: int) -> None:
        os.environ["TENON_PLUGIN_PATH"] = str(build.resolve() / "modules/.libs")
        self.c = ctypes.CDLL(str(build_timer(build)))
        self.c.tn_shape.restype = Dims
        self.c.tn_scope_message.restype = c_char_p
        self.c.tn_op_definition.restype = POINTER(Definition)
        self.c.time_calls.restype = c_double
        self.device = device
        self.scope = self.make("tn_scope_new", None)
        self.c.tn_scope_set_threads(self.scope, threads)
        self.c.tn_scope_set_device(self.scope, device.encode())
        self.check()

    def make(self, function: str, *arguments: Any) -> c_void_p:
        getattr(self.c, function).restype = c_void_p
        return c_void_p(getattr(self.c, function)(*arguments))

    def check(self) -> None:
        if self.c.tn_scope_status(self.scope):
            raise Refused(f"tenon: {self.c.tn_scope_message(self.scope).decode()}")

    def reset(self) -> None:
        self.c.tn_scope_reset(self.scope)

    def operators(self) -> Iterator[Operator]:
        """Those that have kernels."""
        index = 0
        while op := self.make("tn_op_at", index):
            index += 1
            d = self.c.tn_op_definition(op).contents
            if d.view or d.flags & EVALUATED:
                continue
            yield Operator(
                d.name.decode(),
                (d.inputs or b"").decode().split(),
                {attr.name.decode(): attr.kind for attr in d.attrs[: d.attr_count]},
                [n for code, n in enumerate(DTYPES, 1) if not d.dtypes or d.dtypes >> code & 1],
                max(d.output_count, 1),
                bool(d.flags & ELEMENTWISE),
                (d.cases or b"").decode(),
                d.tolerance,
            )

    def share(self, tensor: torch.Tensor | None, on_host: bool = False) -> c_void_p:
        """A view of the same memory, so that neither side has the better pages; or a copy, where
        PyTorch is on the CPU and tenon is not."""
        if tensor is None:
            return self.make("tn_none")
        options = BlobOptions(ctypes.sizeof(BlobOptions), (c_int64 * 16)(*tensor.stride()))
        address = c_void_p(tensor.data_ptr())
        rest = (CODES[tensor.dtype], dims_of(tensor.shape), ctypes.byref(options))
        if tensor.device.type == "cpu":
            view = self.make("tn_from_blob", self.scope, address, *rest)
            if on_host or self.device == "cpu":
                return view
            return self.make("tn_to", self.scope, view, 0, self.device.encode())
        return self.make("tn_from_device_buffer", self.scope, address, c_size_t(0), *rest)

    def fetch(self, handle: int) -> torch.Tensor:
        tensor = c_void_p(handle)
        shape, code = self.c.tn_shape(tensor), self.c.tn_dtype_of(tensor)
        copy = torch.empty(shape.size[: shape.rank], dtype=list(CODES)[code - 1])
        self.c.tn_to_host(
            self.scope, tensor, c_void_p(copy.data_ptr()), c_size_t(copy.nbytes), code
        )
        return copy

    def call_of(
        self, op: Operator, inputs: list[c_void_p], attributes: dict[str, Any]
    ) -> TimedCall:
        attrs = [attr_of(name, op.attributes[name], value) for name, value in attributes.items()]
        return TimedCall(
            op=self.make("tn_op_find", op.name.encode()),
            inputs=(c_void_p * len(inputs))(*inputs),
            attrs=(Attr * len(attrs))(*attrs),
            input_count=len(inputs),
            attr_count=len(attrs),
            output_count=op.outputs,
        )

    def export(
        self,
        op: Operator,
        inputs: list[torch.Tensor | None],
        fed: dict[str, torch.Tensor],
        attributes: dict[str, Any],
        path: Path,
    ) -> None:
        """Writes the call as an ONNX model. The inputs that are not fed are its constants."""
        handles = [self.share(tensor) for tensor in inputs]
        recording = self.make("tn_record", self.scope)
        for name, tensor in fed.items():
            description = (CODES[tensor.dtype], dims_of(tensor.shape), 0)
            handles[int(name[1:])] = self.make("tn_input", recording, name.encode(), *description)
        call = self.call_of(op, handles, attributes)
        self.c.make_call(recording, ctypes.byref(call))
        for i in range(op.outputs):
            self.c.tn_output(recording, f"y{i}".encode(), c_void_p(call.outputs[i]))
        graph = self.make("tn_graph_finish", self.scope, recording)
        self.c.tn_graph_save(self.scope, bytes(path), graph)
        self.check()

    def plan_of(self, path: Path, inputs: list[c_void_p], outputs: int) -> TimedCall:
        graph = self.make("tn_graph_load", self.scope, bytes(path))
        return TimedCall(
            plan=self.make("tn_plan_new", self.scope, graph, None),
            inputs=(c_void_p * len(inputs))(*inputs),
            input_count=len(inputs),
            output_count=outputs,
        )

    def results(self, call: TimedCall) -> list[torch.Tensor]:
        """Makes the call once, which also fills in its `kernels`."""
        self.c.observe_call(self.scope, ctypes.byref(call))
        self.check()
        handles = call.outputs[: call.output_count]
        copies = [self.fetch(handle) for handle in handles]
        for handle in handles:
            self.c.tn_drop(self.scope, c_void_p(handle))
        return copies

    def seconds(self, call: TimedCall, repeats: int) -> float:
        return self.c.time_calls(self.scope, ctypes.byref(call), repeats)
