"""Records the files and the expected values of tests/language.

    record_language.py LLAMA_CPP_SOURCE

The tiny models have seeded weights. transformers gives their logits, and llama.cpp's own converter
their GGUF files. The gguf package gives the values of blocks, and ONNX Runtime those of its
operators.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper

OUT = Path(__file__).resolve().parents[2] / "tests/language/files"
TOKENS = 80  # more than a page of the cache
KEPT = [0, 1, 8, 63, 64, 79]  # the positions whose logits are recorded

SIZES = {
    "vocab_size": 24,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
}
ORIGINAL = {"factor": 4.0, "original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {"head_dim": 8, "rope_theta": 100.0, "rope_scaling": LLAMA3}),
    "mistral": ("mistral", {"sliding_window": 7, "head_dim": 4}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True, "rope_theta": 1e6}),
    "qwen3": (
        "qwen3",
        {"head_dim": 8, "rope_theta": 100.0, "rope_scaling": {"rope_type": "yarn", **ORIGINAL}},
    ),
    "gemma3": (
        "gemma3_text",
        {
            "num_hidden_layers": 6,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 6,
            "query_pre_attn_scalar": 6,
            "sliding_window": 9,
            "final_logit_softcapping": 5.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
    ),
}

# Where a block's f16 fields lie.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "IQ4_NL": [0],
    "MXFP4": [],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
}


def convert(folder: Path, path: Path, part_tensors: int) -> None:
    """llama.cpp's conversion, without a vocabulary."""
    from conversion import get_model_class

    config = json.loads((folder / "config.json").read_text())
    base: Any = get_model_class(config["architectures"][0])
    members = {"model_arch": base.model_arch, "set_vocab": lambda self: None}
    converter = type("WithoutVocabulary", (base,), members)
    stand_in = {"model": {"vocab": [0] * config["vocab_size"]}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(stand_in))  # Gemma's counts the tokens
    converter(folder, gguf.LlamaFileType.MOSTLY_F16, path, split_max_tensors=part_tensors).write()
    (folder / "tokenizer.json").unlink()


def record_models(expected: dict[str, Any]) -> None:
    torch.manual_seed(0)
    tokens = torch.randint(0, SIZES["vocab_size"], (1, TOKENS))
    expected |= {"tokens": tokens[0].numpy(), "kept": np.array(KEPT)}
    for name, (model_type, settings) in MODELS.items():
        config = transformers.AutoConfig.for_model(model_type, **(SIZES | settings))
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        with torch.no_grad():
            for key, weight in model.named_parameters():
                centre = "norm" in key and name != "gemma3"
                weight.copy_(centre + torch.randint(-7, 8, weight.shape) / 16)  # exact in 16 bits
            expected[name] = model.eval()(tokens).logits[0, KEPT].numpy()
        dtype = {"mistral": torch.float16, "qwen2": torch.float32}.get(name, torch.bfloat16)
        model.to(dtype).save_pretrained(
            OUT / name, max_shard_size=6000 if name == "llama" else 10**9
        )
        (OUT / name / "generation_config.json").unlink()
        if name != "mistral":  # the conversion drops its window
            convert(OUT / name, OUT / f"{name}.gguf", 14 if name == "qwen2" else 0)


def record_blocks(random: np.random.Generator, expected: dict[str, Any]) -> None:
    writer = gguf.GGUFWriter(OUT / "types.gguf", "none")
    writer.add_array("words", ["one", "", "thr\u00e9e"])
    writer.add_array("numbers", [0.5, -2.0])
    writer.add_bool("flag", True)
    writer.add_int64("large", -(2**40))
    for name, halves in HALVES.items():
        kind = gguf.GGMLQuantizationType[name]
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (512 // elements, size), dtype=np.uint8)
        for at in halves:
            scales = random.uniform(-1, 1, (len(blocks), 1)) / (4096 if elements > 32 else 512)
            blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
        if not halves:
            blocks[:, 0] = [0, 1, *random.integers(118, 122, len(blocks) - 2)]
        writer.add_tensor(name.lower(), blocks.reshape(2, -1), raw_dtype=kind)
        expected[name.lower()] = gguf.dequantize(blocks.reshape(2, -1), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


class Graph:
    """Independent nodes that read the input x [3, 96] or the input indices."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.outputs: list[str] = []

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def bytes(self, *shape: int) -> str:
        return self.constant(self.random.integers(0, 256, shape, dtype=np.uint8))

    def floats(self, *shape: int, high: float = 0.1) -> str:
        return self.constant(self.random.uniform(0, high, shape).astype(np.float32))

    def nibbles(self, dtype: int, *shape: int) -> str:
        raw = self.random.bytes((int(np.prod(shape)) + 1) // 2)
        name = f"c{len(self.constants)}"
        self.constants.append(helper.make_tensor(name, dtype, shape, raw, raw=True))
        return name

    def node(self, op: str, inputs: list[str], name: str = "", **attributes: Any) -> str:
        output = name or f"v{len(self.nodes)}"
        domain = "com.microsoft" if op in ("MatMulNBits", "GatherBlockQuantized") else ""
        self.nodes.append(helper.make_node(op, inputs, [output], domain=domain, **attributes))
        self.outputs += [name] if name else []
        return output

    def product(self, name: str, bits: int, size: int, zeros: str, *rest: str, **more: int) -> None:
        blocks = -(-96 // size)
        points = ""
        if zeros == "packed":
            points = self.bytes(5, -(-blocks * bits // 8))
        elif zeros == "floats":
            points = self.floats(5, blocks, high=15)
        inputs = ["x", self.bytes(5, blocks, size * bits // 8), self.floats(5, blocks), points]
        self.node(
            "MatMulNBits", inputs + list(rest), name, K=96, N=5, bits=bits, block_size=size, **more
        )


def record_operators(random: np.random.Generator, expected: dict[str, Any]) -> None:
    g = Graph(random)
    g.product("symmetric", 4, 32, "none")
    g.product("three packed zero points a row", 4, 32, "packed", "", g.floats(5))
    g.product("blocks of 16", 4, 16, "packed")
    g.product("a padded block", 4, 64, "none")
    g.product("float zero points", 4, 32, "floats")
    g.product("8 bits", 8, 32, "packed")
    g.product("symmetric 8 bits", 8, 128, "none")
    g.product("2 bits", 2, 32, "none")
    g.product("g_idx", 4, 32, "none", g.constant((np.arange(96) % 3).astype(np.int32)))
    g.product("accuracy level 4", 4, 32, "none", accuracy_level=4)

    def lookup(name: str, *inputs: str, **attributes: int) -> None:
        listed = [inputs[0], "indices", *inputs[1:]]
        g.node("GatherBlockQuantized", listed, name, block_size=16, **attributes)

    lookup("a lookup in bytes", g.bytes(5, 24), g.floats(5, 3), g.bytes(5, 2))
    lookup("a lookup of 8 bits", g.bytes(5, 16), g.floats(5, 1), bits=8)
    reshaped = g.node("Reshape", [g.bytes(5, 2, 8), g.constant(np.array([5, 16]))])
    lookup("a lookup through Reshape", reshaped, g.floats(5, 2))
    lookup("a lookup of rank 3", g.bytes(5, 2, 8), g.floats(5, 2, 1), quantize_axis=2)
    lookup("a lookup in int4", g.nibbles(TensorProto.INT4, 5, 20), g.floats(5, 2))
    table = [
        g.nibbles(TensorProto.UINT4, 16, 5),
        g.floats(1, 5),
        g.nibbles(TensorProto.UINT4, 1, 5),
    ]
    lookup("a lookup of columns", *table, gather_axis=1, quantize_axis=0)

    for name, dtype in (("int4", TensorProto.INT4), ("uint4", TensorProto.UINT4)):
        parts = [g.nibbles(dtype, 96, 5), g.floats(3, 5), g.nibbles(dtype, 3, 5)]
        weight = g.node("DequantizeLinear", parts, axis=0, block_size=32)
        g.node("MatMul", ["x", weight], f"DequantizeLinear of {name}, then MatMul")
    weight = g.node("DequantizeLinear", [g.bytes(5, 96), g.floats(5, 2)], axis=1, block_size=64)
    g.node("Gemm", ["x", weight], "DequantizeLinear, then Gemm", transB=1)

    feeds = {
        "x": random.uniform(-1, 1, (3, 96)).astype(np.float32),
        "indices": np.array([[4, 0], [-2, 1]]),
    }
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 96]),
        helper.make_tensor_value_info("indices", TensorProto.INT64, [2, 2]),
    ]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in g.outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(g.nodes, "blocks", inputs, outputs, g.constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), OUT / "blocks.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(OUT / "blocks.onnx", options).run(None, feeds)
    expected |= feeds | dict(zip(g.outputs, results, strict=True))


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    expected: dict[str, Any] = {}
    random = np.random.default_rng(0)
    record_operators(random, expected)
    record_blocks(random, expected)
    record_models(expected)
    np.savez(OUT / "expected.npz", **expected)


if __name__ == "__main__":
    main()
