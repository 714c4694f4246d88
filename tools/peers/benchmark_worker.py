"""Times one engine on one model in this fresh process, for benchmark.py, and prints JSON.

    benchmark_worker.py ENGINE WORKLOAD MODEL THREADS RUNS BATCH LIBRARY [OUTPUTS.npz]

The workloads are `fixed` (the same inputs each time), `lengths` (a new length on every run) and
`decoding` (each step is fed the cache that the last one gave). `tenon bench` has only the first, so
for the others tenon is driven through ctypes by the same loop as the peers.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import numpy as np

Run = Callable[[list[Any]], list[Any]]
PROMPT_TOKENS = 32
TN_I64, TN_F32 = 5, 12


class Engine:
    """Made with the engine's library loaded, so that neither its time nor its memory counts."""

    def load(self, name: str, threads: int) -> Run:
        raise NotImplementedError

    def tensor(self, array: Any) -> Any:
        return array

    def array(self, tensor: Any) -> Any:
        return np.asarray(tensor)

    def release(self, tensors: list[Any]) -> None:
        pass


class OnnxRuntime(Engine):
    def __init__(self) -> None:
        import onnxruntime

        self.library = onnxruntime

    def load(self, name: str, threads: int) -> Run:
        options = self.library.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        hides_vnni = "only_avx2" in os.environ.get("LD_PRELOAD", "")
        if hides_vnni or "vnni" not in Path("/proc/cpuinfo").read_text():
            # Its int8 sums would saturate.
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = self.library.InferenceSession(
            models.model_path(name), options, providers=["CPUExecutionProvider"]
        )
        names = [value.name for value in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


class OpenVino(Engine):
    """By default it would compute in bf16 where the CPU can."""

    def __init__(self, precision: str = "f32") -> None:
        self.precision = precision
        # Importing it would otherwise report to its makers.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.core = openvino.Core()

    def load(self, name: str, threads: int) -> Run:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": self.precision,
            "PERFORMANCE_HINT": "LATENCY",
        }
        model = self.core.compile_model(models.model_path(name), "CPU", settings)
        request = model.create_infer_request()
        return lambda inputs: list(request.infer(inputs, share_inputs=True).values())


class PyTorch(Engine):
    def __init__(self) -> None:
        import torch

        self.library = torch

    def load(self, name: str, threads: int) -> Run:
        self.library.set_num_threads(threads)
        if name == "minilm":  # whose ONNX file is a published one, of this network
            network = models.first_output("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
        else:
            network = models.network(name)
        forward = self.library.inference_mode()(network.eval())
        return lambda inputs: [forward(*inputs)]

    def tensor(self, array: Any) -> Any:
        return self.library.from_numpy(array)


class Dims(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int32), ("size", ctypes.c_int64 * 16)]


class Tenon(Engine):
    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.library.tn_shape.restype = Dims
        self.library.tn_scope_message.restype = ctypes.c_char_p
        self.scope = self.make("tn_scope_new", None)

    def make(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        call = getattr(self.library, function)
        call.restype = ctypes.c_void_p
        return ctypes.c_void_p(call(*arguments))

    def check(self) -> None:
        if self.library.tn_scope_status(self.scope):
            raise RuntimeError(self.library.tn_scope_message(self.scope).decode())

    def load(self, name: str, threads: int) -> Run:
        self.library.tn_scope_set_threads(self.scope, threads)
        graph = self.make("tn_graph_load", self.scope, bytes(models.model_path(name)))
        plan = self.make("tn_plan_new", self.scope, graph, None)
        self.check()
        count = self.library.tn_graph_output_count(graph)

        def run(inputs: list[Any]) -> list[Any]:
            given, results = (ctypes.c_void_p * len(inputs))(*inputs), (ctypes.c_void_p * count)()
            self.library.tn_plan_run(self.scope, plan, given, len(inputs), results, count)
            self.check()
            return list(results)

        return run

    def tensor(self, array: Any) -> Any:
        dtype = TN_I64 if array.dtype == np.int64 else TN_F32
        shape = Dims(array.ndim, array.shape)
        data = ctypes.c_void_p(array.ctypes.data)
        return self.make("tn_from_data", self.scope, data, dtype, shape).value

    def array(self, tensor: Any) -> Any:
        shape = self.library.tn_shape(ctypes.c_void_p(tensor))
        data = ctypes.cast(
            self.make("tn_data_ptr", ctypes.c_void_p(tensor)), ctypes.POINTER(ctypes.c_float)
        )
        return np.ctypeslib.as_array(data, tuple(shape.size[: shape.rank]))

    def release(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            self.library.tn_drop(self.scope, ctypes.c_void_p(tensor))


def status_kb(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def inputs_of(engine: Engine, name: str, batch: int, length: int) -> list[Any]:
    return [engine.tensor(array) for array in models.sample_inputs(name, batch, length).values()]


def timed(action: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action(*arguments)
    return (time.perf_counter() - start) * 1e3, result


def fixed(engine: Engine, run: Run, inputs: list[Any], runs: int) -> tuple[list[float], list[Any]]:
    times = []
    for _ in range(runs):
        milliseconds, outputs = timed(run, inputs)
        times.append(milliseconds)
    return times, outputs


def lengths(engine: Engine, run: Run, name: str, runs: int) -> tuple[list[float], list[Any]]:
    """No length comes twice. Gives one time, the mean."""
    total = 0.0
    outputs: list[Any] = []
    for length in np.random.default_rng(0).permutation(np.arange(8, 257))[:runs]:
        engine.release(outputs)
        milliseconds, outputs = timed(run, inputs_of(engine, name, 1, int(length)))
        total += milliseconds
    return [total / runs], outputs


def decoding(engine: Engine, run: Run, name: str, runs: int) -> tuple[list[float], list[Any]]:
    """Greedy decoding after a prompt. Gives one time, the mean for a token."""
    inputs = inputs_of(engine, name, 1, PROMPT_TOKENS)
    start = time.perf_counter()
    for _ in range(runs):
        outputs = run(inputs)
        token = np.array([[engine.array(outputs[0]).argmax()]], dtype=np.int64)
        engine.release(inputs)
        inputs = [engine.tensor(token), *outputs[1:]]
    return [(time.perf_counter() - start) * 1e3 / runs], outputs


def main() -> None:
    kind, workload, name, threads, runs, batch, library, *saved = sys.argv[1:]
    peers: dict[str, Callable[[], Engine]] = {
        "onnxruntime": OnnxRuntime,
        "openvino": OpenVino,
        "openvino-bf16": lambda: OpenVino("bf16"),
        "torch": PyTorch,
    }
    engine = Tenon(library) if kind == "tenon" else peers[kind]()
    resident = status_kb("VmRSS")
    inputs = inputs_of(engine, name, int(batch), 128)
    load_ms, run = timed(engine.load, name, int(threads))
    first_ms, _ = timed(run, inputs)
    if workload == "fixed":
        times, outputs = fixed(engine, run, inputs, int(runs))
    else:
        times, outputs = (lengths if workload == "lengths" else decoding)(
            engine, run, name, int(runs)
        )
    result = {
        "load_ms": load_ms,
        "first_ms": first_ms,
        "median_ms": statistics.median(times),
        "min_ms": min(times),
        "peak_rss_kb": status_kb("VmHWM") - resident,
    }
    for path in saved:
        np.savez(path, *map(engine.array, outputs))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
