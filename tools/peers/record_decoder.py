"""Writes tests/text/data/int4: the model of record_text.py as ONNX Runtime's model builder
quantises it, and the greedy tokens that ONNX Runtime gets from that.

    record_decoder.py

It needs onnxruntime-genai 0.10.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from tokenizers import Tokenizer

DATA = Path(__file__).parents[2] / "tests/text/data"
END_TOKEN, NEW_TOKENS = 2, 24


def build(folder: Path) -> None:
    """At accuracy level 0, so that no choice hangs on the rounding of activations."""
    with tempfile.TemporaryDirectory() as draft:
        source = Path(shutil.copytree(DATA / "model", f"{draft}/source"))
        settings = {"tokenizer_class": "PreTrainedTokenizerFast"}  # the builder loads it
        (source / "tokenizer_config.json").write_text(json.dumps(settings))
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
        command += ["-e", "cpu", "-i", str(source), "-o", draft, "-c", draft]
        command += ["--extra_options", "int4_block_size=16", "int4_accuracy_level=0"]
        subprocess.run(command, check=True)
        folder.mkdir(exist_ok=True)
        onnx.save(onnx.load(f"{draft}/model.onnx"), folder / "model.onnx")
        config = json.loads(Path(draft, "genai_config.json").read_text())
    (folder / "genai_config.json").write_text(json.dumps(config) + "\n")


def greedy(session: Any, ids: list[int]) -> list[int]:
    """Without a cache: each step runs the whole sequence."""
    pasts = [port for port in session.get_inputs() if port.name.startswith("past")]
    feeds = {p.name: np.zeros((1, p.shape[1], 0, p.shape[3]), np.float32) for p in pasts}
    new: list[int] = []
    while len(new) < NEW_TOKENS:
        whole = np.array([ids + new])
        given = feeds | {"input_ids": whole, "attention_mask": np.ones_like(whole)}
        token = int(session.run(["logits"], given)[0][0, -1].argmax())
        if token == END_TOKEN:
            break
        new.append(token)
    return new


def main() -> None:
    folder = DATA / "int4"
    build(folder)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(DATA / "model/tokenizer.json"))
    cases = json.loads((DATA / "greedy.json").read_text())["cases"]
    for case in cases:
        ids = greedy(session, tokenizer.encode(case["prompt"]).ids)
        case |= {"penalty": 1.0, "ids": " ".join(map(str, ids))}
    (folder / "greedy.json").write_text(json.dumps({"cases": cases}, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
