"""Holds the greedy text of `tenon generate` against that of transformers in f32.

    check_generation.py BUILD FOLDER [EXPORT...]

FOLDER is a Hugging Face model. Each EXPORT is the same model in another form, such as ONNX from
Optimum or from ONNX Runtime's model builder; without any, the folder itself is tried.
"""

import subprocess
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NEW_TOKENS = 24
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "Zähle bis zehn. 😀",
    "One, two. " * 70,
]


def main() -> int:
    build, folder, *exports = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    failures = 0
    for prompt in PROMPTS:
        for is_raw in (True, False) if tokenizer.chat_template else (True,):
            ids = tokenizer.encode(prompt)
            if not is_raw:
                messages = [{"role": "user", "content": prompt}]
                ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
            whole = model.generate(torch.tensor([ids]), max_new_tokens=NEW_TOKENS, do_sample=False)[
                0
            ]
            before = tokenizer.decode(ids, skip_special_tokens=True)
            expected = tokenizer.decode(whole, skip_special_tokens=True).removeprefix(before)
            for path in exports or [folder]:
                command = [f"{build}/tools/tenon", "generate", path, prompt, "--temperature", "0"]
                command += ["--max-tokens", str(NEW_TOKENS), *(["--raw"] if is_raw else [])]
                got = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.decode()
                failures += got != expected
                verdict = "same" if got == expected else f"{got!r}, not {expected!r}"
                print(f"{path}, {'raw' if is_raw else 'chat'}, {prompt[:20]!r}: {verdict}")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
