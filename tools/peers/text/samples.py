"""Texts and conversations to try, and the real tokenizers to try them on."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gguf import GGUFReader
from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

TEXTS = [
    "",
    " ",
    "Hello, world! It's 2024, and we've 1234567 things; they'll do not wait.",
    "  two  spaces,\ttabs\t\tand\nlines\r\n\r\n\n at the end   ",
    "Größere Bäume, œuvre, naïve café; İstanbul ǅ ΟΔΥΣΣΕΥΣ Привет, мир!",
    "e\u0301 a\u0323\u0308 o\u0308\u0323 \u1100\u1161\u11a8 \ufb01ne ＡＢＣ ① ½ ™ \u212b",
    "日本語のテキスト、中文文本。한국어 ｶﾞｷﾞ",
    "مرحبا بالعالم ١٢٣ שָׁלוֹם नमस्ते दुनिया สวัสดีครับ",
    "😀 👩‍👩‍👧‍👦 🇳🇴 ❤️ 👍🏽🫠",
    "def f(x):\n    return x**2  # 0x1F <= 3.14e-10\n\n\tif (a && !b) { c->d[0]++; }",
    "no\u00a0break\u2003em\u3000wide\u200bzero\u180emongol",
    "\u2028line\u0085next\ufeffmark\u00adsoft",
    "nul\0bell\x07del\x7f\ufffd\ue000 end",
    "<s> a</s>b <mask> [MASK]x[CLS] <|endoftext|> <|im_start|>user\n<unk>▁ ▁▁",
    "a" * 120 + " " + "=" * 40 + " " * 33 + "x",
]

HUB_MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "google-t5/t5-small",
    "openai/whisper-tiny",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def mixed_texts(count: int, seed: int) -> Iterator[str]:
    """Pieces of TEXTS, cut and joined anywhere."""
    chance = random.Random(seed)
    for _ in range(count):
        sources = chance.choices(TEXTS[1:], k=chance.randint(1, 8))
        starts = [chance.randrange(len(source)) for source in sources]
        yield "".join(
            source[at : at + chance.randint(1, 16)]
            for source, at in zip(sources, starts, strict=True)
        )


def byte_offsets(text: str, offsets: list[tuple[int, int]]) -> list[tuple[int, int]]:
    places = [0]
    for character in text:
        places.append(places[-1] + len(character.encode()))
    return [(places[start], places[end]) for start, end in offsets]


def gguf_keys(path: Path) -> dict[str, Any]:
    fields = GGUFReader(path).fields
    return {
        key.split(".")[-1]: field.contents()
        for key, field in fields.items()
        if key.startswith("tokenizer.ggml")
    }


def rebuilt(name: str, vocabulary: Path) -> Any:
    """A family's tokenizer: its real vocabulary in GGUF, and the stages of its tokenizer.json."""
    keys = gguf_keys(vocabulary)
    tokens = keys["tokens"]
    ids = {token: i for i, token in enumerate(tokens)}
    if "merges" in keys:
        merges = [
            (merge[: merge.index(" ", 1)], merge[merge.index(" ", 1) + 1 :])
            for merge in keys["merges"]
        ]
    else:
        halves = [
            (t[:i], t[i:])
            for t in tokens
            for i in range(1, len(t))
            if t[:i] in ids and t[i:] in ids
        ]
        merges = sorted(halves, key=lambda m: (-keys["scores"][ids[m[0] + m[1]]], -len(m[0])))
    if keys["model"] == "gpt2":
        made = Tokenizer(models.BPE(ids, merges, ignore_merges=name == "llama3"))
        words = Regex(LLAMA3_WORDS if name == "llama3" else LLAMA3_WORDS.replace("{1,3}", ""))
        if name == "qwen2":
            made.normalizer = normalizers.NFC()
        made.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(words, "isolated"),
                pre_tokenizers.ByteLevel(False, use_regex=False),
            ]
        )
        made.decoder = decoders.ByteLevel()
    else:
        made = Tokenizer(
            models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
        )
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        made.decoder = decoders.Sequence(
            steps + ([] if name == "gemma" else [decoders.Strip(" ", 1, 0)])
        )
        if name == "llama2":
            made.normalizer = normalizers.Sequence(
                [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            )
        elif name == "mistral":
            made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        else:
            made.normalizer = normalizers.Replace(" ", "▁")
            made.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    kinds = zip(tokens, keys["token_type"], strict=True)
    made.add_tokens(
        [
            AddedToken(t, normalized=False, special=kind != 4)
            for t, kind in kinds
            if kind in (2, 3, 4)
        ]
    )
    if name != "qwen2":
        first = tokens[keys["bos_token_id"]]
        made.post_processor = processors.TemplateProcessing(
            single=f"{first} $A",
            pair=f"{first} $A {first}:1 $B:1",
            special_tokens=[(first, ids[first])],
        )
    return made


def real_tokenizers(vocabularies: Path | None) -> Iterator[tuple[str, Path]]:
    """`vocabularies` is llama.cpp's folder models/. Mistral's stages get Llama 2's vocabulary."""
    for model in HUB_MODELS:
        yield model.split("/")[1], Path(hf_hub_download(model, "tokenizer.json"))
    families = {
        "llama2": "llama-spm",
        "mistral": "llama-spm",
        "llama3": "llama-bpe",
        "qwen2": "qwen2",
        "gemma": "gemma-4",
    }
    for name, stem in families.items() if vocabularies else ():
        path = Path.home() / f".cache/tenon/tokenizers/{name}/tokenizer.json"
        if vocabularies and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            rebuilt(name, vocabularies / f"ggml-vocab-{stem}.gguf").save(str(path), pretty=False)
        yield name, path


def conversations() -> Iterator[dict[str, Any]]:
    """The variables of a template."""
    system = {"role": "system", "content": " Be brief. "}
    turns: list[dict[str, Any]] = [
        {"role": "user", "content": 'Hi, "you" — it\'s\n日本 😀\\ '},
        {"role": "assistant", "content": "<think>\nWell.\n</think>\n\n Hello! "},
        {"role": "user", "content": "And the weather?"},
    ]
    properties = {
        "city": {
            "type": "string",
            "description": "A <name>, such as Zürich",
            "enum": ["Oslo", "Zürich"],
        },
        "days": {"type": "integer", "description": "How many", "default": 1},
        "hours": {"type": "array", "description": "Which", "items": {"type": "number"}},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    tools = [
        {
            "type": "function",
            "function": {"name": "weather", "description": "Forecasts", "parameters": parameters},
        }
    ]
    arguments = {"city": "Zürich", "days": 2, "hours": [0.5, 1e-7], "all": True, "unit": None}
    call = {
        "id": "abcdefghi",
        "type": "function",
        "function": {"name": "weather", "arguments": arguments},
    }
    used = [
        {"role": "assistant", "content": "", "reasoning_content": "Ask.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "abcdefghi", "name": "weather", "content": '{"rain": 3}'},
    ]
    parts = [{"role": "user", "content": [{"type": "text", "text": "This? "}, {"type": "image"}]}]
    for more in (
        {"messages": turns[:1]},
        {"messages": [system, *turns]},
        {"messages": turns[:2], "add_generation_prompt": False},
        {"messages": turns, "enable_thinking": False},
        {"messages": turns[:1] * 2, "enable_thinking": True},
        {"messages": parts},
        {"messages": [system, *turns], "tools": tools},
        {"messages": [*turns, *used], "tools": tools},
    ):
        yield {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True, **more}


def jinja_render(template: str, variables: dict[str, Any]) -> str | None:
    """By jinja2 as transformers sets it up; None if that fails."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    try:
        # As in tenon, a template may change its own lists.
        compiled = _compile_jinja_template(template)
        compiled.environment.is_safe_attribute = lambda *_: True
        return str(compiled.render(**{"tools": None, "documents": None, **variables}))
    except Exception:
        return None
