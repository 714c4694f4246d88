"""llama.cpp and ONNX Runtime, timed as `tenon bench --prompt --generate --json` times tenon.

    language_peers.py MODEL PROMPT GENERATE THREADS RUNS

Memory and time are counted from after Python and the peer's library have been loaded.
"""

import ctypes
import importlib
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


class LlamaCpp:
    """With llama.cpp's own defaults, unless `exact` asks for a cache and attention in f32."""

    library = "llama_cpp"

    def __init__(self, path: str, context: int, threads: int, exact: bool = False) -> None:
        self.api = api = importlib.import_module(self.library)
        importlib.import_module("llama_cpp._logger").set_verbose(False)
        api.llama_backend_init()
        self.model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx = context
        settings.n_threads = settings.n_threads_batch = threads
        if exact:
            settings.type_k = settings.type_v = api.GGML_TYPE_F32
            settings.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = api.llama_init_from_model(self.model, settings)
        self.words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self.model))

    def reset(self) -> None:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)

    def feed(self, tokens: list[int], all_logits: bool = False) -> Any:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        wanted = (ctypes.c_int8 * len(tokens))(*[1] * len(tokens))
        batch = self.api.llama_batch_get_one(ids, len(tokens))
        if all_logits:
            batch.logits = wanted
        if self.api.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")
        shape = (len(tokens) if all_logits else 1, self.words)
        return np.ctypeslib.as_array(self.api.llama_get_logits(self.context), shape)


class OnnxRuntime:
    """With each cache bound as both past and present, as onnxruntime-genai does."""

    library = "onnxruntime"

    def __init__(self, path: str, context: int, threads: int) -> None:
        api = importlib.import_module(self.library)
        options = api.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = api.InferenceSession(path, options)
        self.binding = self.session.io_binding()
        self.words = self.session.get_outputs()[0].shape[-1]
        self.caches = []
        for past in self.session.get_inputs():
            if past.name.startswith("past"):
                zeros = np.zeros((1, past.shape[1], context, past.shape[3]), np.float32)
                self.caches.append(api.OrtValue.ortvalue_from_numpy(zeros))
                self.binding.bind_ortvalue_input(past.name, self.caches[-1])
                present = past.name.replace("past_key_values", "present")
                self.binding.bind_ortvalue_output(present, self.caches[-1])
        self.length = 0

    def reset(self) -> None:
        self.length = 0

    def feed(self, tokens: list[int]) -> None:
        self.length += len(tokens)
        ids, mask = np.array([tokens], np.int64), np.ones((1, self.length), np.int64)
        self.binding.bind_cpu_input("input_ids", ids)
        self.binding.bind_cpu_input("attention_mask", mask)
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)


def memory_kb(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def main() -> None:
    path = sys.argv[1]
    prompt, generate, threads, runs = map(int, sys.argv[2:])
    kind = LlamaCpp if path.endswith(".gguf") else OnnxRuntime
    importlib.import_module(kind.library)
    before, start = memory_kb("VmRSS"), time.perf_counter()
    peer = kind(path, max(prompt, generate), threads)
    ids = [(i + 1) * 2654435761 % peer.words for i in range(max(prompt, generate))]
    peer.feed(ids[:prompt])
    figures = {"first_token_ms": 1000 * (time.perf_counter() - start)}

    def seconds(count: int, step: int) -> float:
        peer.reset()
        began = time.perf_counter()
        for done in range(0, count, step):
            peer.feed(ids[done : done + step])
        return time.perf_counter() - began

    for name, count, step in (("prompt", prompt, prompt), ("generate", generate, 1)):
        seconds(min(count, 4), 1)
        times = [seconds(count, step) for _ in range(runs)]
        figures[f"{name}_tokens_per_s"] = count / statistics.median(times)
    print(json.dumps(figures | {"peak_rss_kb": memory_kb("VmHWM") - before}))


if __name__ == "__main__":
    main()
