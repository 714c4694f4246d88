"""Writes tests/text/data: small tokenizers, templates and a language model, with what `tokenizers`,
`sentencepiece`, `jinja2` and `transformers` make of them.

    record_text.py
"""

import base64
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import onnx
import sentencepiece
import torch
import transformers
from google.protobuf import empty_pb2, unknown_fields
from text import samples, templates
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

DATA = Path(__file__).parents[2] / "tests/text/data"
CORPUS = (
    samples.TEXTS[:5] * 3 + samples.TEXTS[9:11] + ["the other thing there, and then another"] * 4
)
SPECIALS = ["<unk>", "<s>", "</s>"]
PAIR = ("Hello, world! It's the other thing.", "And then there is another one, too.")


def stage(kind: str, **fields: Any) -> dict[str, Any]:
    return {"type": kind, **fields}


def train_sentencepiece(kind: str, **options: Any) -> Any:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type=kind,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def field(message: bytes, number: int) -> bytes:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return next(found.data for found in fields if found.field_number == number)


def train_unigram() -> tuple[Any, bytes]:
    """With a charsmap of a few rules, which is far smaller than NFKC's."""
    rules = ["FB01\t66 69", "FF21\t41", "65 301\tE9", "A0\t20", "BD\t31 2044 32", "AD\t", "9\t20"]
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as file:
        file.write("\n".join(rules) + "\n")
        file.flush()
        trained = train_sentencepiece("unigram", vocab_size=150, normalization_rule_tsv=file.name)
    return trained, field(field(trained.serialized_model_proto(), 3), 2)


def trained_model(model: Any, trainer: Any, cut: Any, normalizer: Any = None) -> dict[str, Any]:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = cut
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.train_from_iterator(CORPUS, trainer)
    return json.loads(tokenizer.to_str())["model"]


def train_models(unigram: Any) -> dict[str, Any]:
    def bpe(size: int, cut: Any, specials: list[str], **options: Any) -> dict[str, Any]:
        trainer = trainers.BpeTrainer(
            vocab_size=size, special_tokens=specials, show_progress=False, **options
        )
        return trained_model(models.BPE(), trainer, cut)

    byte_level = pre_tokenizers.ByteLevel(False)
    chat = ["<s>", "<|im_start|>", "<|im_end|>"]
    all_bytes = [f"<0x{byte:02X}>" for byte in range(256)]
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    pieces = trainers.WordPieceTrainer(
        vocab_size=220, special_tokens=["[UNK]", "[CLS]", "[SEP]"], show_progress=False
    )
    metaspace = pre_tokenizers.Metaspace()
    return {
        "bytes": bpe(320, byte_level, chat, initial_alphabet=byte_level.alphabet()),
        "fallback": bpe(440, metaspace, SPECIALS + all_bytes)
        | {"byte_fallback": True, "unk_token": "<unk>"},
        "affixes": bpe(240, pre_tokenizers.Whitespace(), SPECIALS, **affixes)
        | {"unk_token": "<unk>", "fuse_unk": True},
        "pieces": trained_model(
            models.WordPiece(),
            pieces,
            pre_tokenizers.BertPreTokenizer(),
            normalizers.BertNormalizer(),
        ),
        "unigram": {
            "unk_id": 0,
            "vocab": [[unigram.id_to_piece(i), unigram.get_score(i)] for i in range(len(unigram))],
        },
        "words": stage(
            "WordLevel", vocab={"<unk>": 0, "a": 1, "\0": 2, "two": 4}, unk_token="<unk>"
        ),
    }


def added(*tokens: str, **flags: bool) -> list[dict[str, Any]]:
    usual = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return [{"id": 0, "content": token, "special": True, **usual, **flags} for token in tokens]


def template(first: list[str], last: list[str]) -> dict[str, Any]:
    def items(text: str, type_id: int) -> list[Any]:
        around = [
            [{"SpecialToken": {"id": t, "type_id": type_id}} for t in side]
            for side in (first, last)
        ]
        return [*around[0], {"Sequence": {"id": text, "type_id": type_id}}, *around[1]]

    specials = {t: {"id": t, "ids": [SPECIALS.index(t)], "tokens": [t]} for t in first + last}
    return stage(
        "TemplateProcessing",
        single=items("A", 0),
        pair=items("A", 0) + items("B", 1),
        special_tokens=specials,
    )


def families(charsmap: bytes) -> dict[str, dict[str, Any]]:
    """Whole tokenizers, whose "model" is a name from train_models."""
    byte_level = stage("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=True)
    metaspace = stage("Metaspace", replacement="▁", add_prefix_space=True)
    words = stage(
        "Split",
        pattern={"Regex": samples.LLAMA3_WORDS.replace("{1,3}", "")},
        behavior="Isolated",
        invert=False,
    )
    spaces = stage("Replace", pattern={"String": " "}, content="▁")
    undo = [
        stage("Replace", pattern={"String": "▁"}, content=" "),
        stage("ByteFallback"),
        stage("Fuse"),
    ]
    llama = {
        "model": "fallback",
        "post_processor": template(["<s>"], []),
        "decoder": stage(
            "Sequence", decoders=[*undo, stage("Strip", content=" ", start=1, stop=0)]
        ),
    }
    return {
        "BERT": {
            "model": "pieces",
            "added_tokens": added("[UNK]", "[CLS]", "[SEP]"),
            "normalizer": stage(
                "BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=True
            ),
            "pre_tokenizer": stage("BertPreTokenizer"),
            "post_processor": stage("BertProcessing", cls=["[CLS]", 1], sep=["[SEP]", 2]),
            "decoder": stage("WordPiece", prefix="##", cleanup=True),
        },
        "RoBERTa": {
            "model": "bytes",
            "added_tokens": added("<s>")
            + added("<mask>", lstrip=True)
            + added("</s>", rstrip=True)
            + added("wait", "and", "the", special=False, single_word=True),
            "pre_tokenizer": byte_level | {"add_prefix_space": True},
            "post_processor": stage(
                "RobertaProcessing",
                cls=["<s>", 0],
                sep=["<|im_end|>", 2],
                trim_offsets=True,
                add_prefix_space=True,
            ),
            "decoder": byte_level,
        },
        "Qwen": {
            "model": "bytes",
            "added_tokens": added("<s>", "<|im_start|>", "<|im_end|>"),
            "normalizer": stage("NFC"),
            "pre_tokenizer": stage(
                "Sequence", pretokenizers=[words, byte_level | {"use_regex": False}]
            ),
            "decoder": byte_level,
        },
        "Llama 2": llama
        | {
            "added_tokens": added(*SPECIALS, normalized=True),
            "normalizer": stage("Sequence", normalizers=[stage("Prepend", prepend="▁"), spaces]),
        },
        "Mistral": llama
        | {
            "added_tokens": added(*SPECIALS),
            "pre_tokenizer": stage(
                "Metaspace", replacement="▁", prepend_scheme="first", split=False
            ),
        },
        "T5": {
            "model": "unigram",
            "added_tokens": added(*SPECIALS),
            "normalizer": stage(
                "Precompiled", precompiled_charsmap=base64.b64encode(charsmap).decode()
            ),
            "pre_tokenizer": stage("Sequence", pretokenizers=[stage("WhitespaceSplit"), metaspace]),
            "post_processor": template([], ["</s>"]),
            "decoder": metaspace,
        },
        "CLIP": {
            "model": "affixes",
            "normalizer": stage("Lowercase"),
            "pre_tokenizer": stage("Whitespace"),
            "decoder": stage("BPEDecoder", suffix="</w>"),
        },
    }


def single_stages() -> dict[str, tuple[dict[str, Any], str]]:
    """Each with a text that shows it."""
    odd = "\u2003 Éİ\x07e\u0301a\u0308\u0323 \u1100\u1161\u11a8한 ﬁ①\u212b\u200b\t語 "
    cut = "a--b, two\0 12½3-"
    found: dict[str, tuple[dict[str, Any], str]] = {}
    for normalizer in (
        *map(stage, ["NFD", "NFKC", "NFKD", "StripAccents", "Nmt", "ByteLevel"]),
        stage("Strip", strip_left=True, strip_right=True),
        stage("Replace", pattern={"Regex": r"\s+|[[É]\h]"}, content="_"),
    ):
        found[normalizer["type"]] = {"model": "fallback", "normalizer": normalizer}, odd
    # Newer than one or another of the package's tables of Unicode, or than ours.
    recent = "a\u07fd\u0334 a\u061da\u08e2a\ua7cb \U00011935\U00011930\u32ff "
    recent += "a\U00031350\U00010d40a\u0897"
    marking = stage("ByteLevel", add_prefix_space=True, trim_offsets=True, use_regex=False)
    for kind, part in (
        (
            "normalizer",
            stage("BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=True),
        ),
        *[("normalizer", stage(name)) for name in ("NFKC", "StripAccents")],
        *[("pre_tokenizer", stage(name)) for name in ("BertPreTokenizer", "Whitespace")],
        ("pre_tokenizer", stage("Digits", individual_digits=True)),
    ):
        cuts = [part, marking] if kind == "pre_tokenizer" else [marking]
        stages = {"model": "bytes", kind: part} | {
            "pre_tokenizer": stage("Sequence", pretokenizers=cuts)
        }
        found[f"{part['type']} of recent characters"] = stages, recent
    behaviors = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
    for splitter in (
        *[
            stage("Split", pattern={"String": "-"}, behavior=b, invert=i)
            for b in behaviors
            for i in (False, True)
        ],
        stage("Split", pattern={"Regex": r"(?=\d)|\W"}, behavior="MergedWithNext", invert=False),
        *[stage("Digits", individual_digits=each) for each in (False, True)],
        stage("Punctuation", behavior="Contiguous"),
        stage("CharDelimiterSplit", delimiter=" "),
        stage("FixedLength", length=1),
    ):
        found[" ".join(map(str, splitter.values()))] = (
            {"model": "words", "pre_tokenizer": splitter},
            cut,
        )
    for decoder in (
        stage("CTC", pad_token="<unk>", word_delimiter_token="▁", cleanup=True),
        stage(
            "Sequence",
            decoders=[stage("Fuse"), stage("Replace", pattern={"Regex": "l+o"}, content="0")],
        ),
        stage("Strip", content="l", start=1, stop=1),
    ):
        fields = {
            "model": "affixes" if decoder["type"] == "Strip" else "unigram",
            "decoder": decoder,
        }
        found[f"the decoder {decoder['type']}"] = fields, "Hello▁語all▁.▁lllo"
    return found


def numbers(values: Any) -> str:
    return " ".join(map(str, values))


def case(tokenizer: Any, *texts: str, **options: Any) -> dict[str, Any]:
    encoding = tokenizer.encode(*texts, add_special_tokens=not options.get("bare"))
    found = {"texts": texts, "options": options, "ids": numbers(encoding.ids)}
    if len(texts) == 2:
        return found | {"type_ids": numbers(encoding.type_ids)}
    offsets = samples.byte_offsets(texts[0], encoding.offsets)
    return found | {
        "offsets": numbers(f"{a}:{b}" for a, b in offsets),
        "decoded": tokenizer.decode(encoding.ids, False),
    }


def family_cases(tokenizer: Any) -> list[dict[str, Any]]:
    texts = [text[:36] for text in samples.TEXTS[:-2]] + samples.TEXTS[-2:-1] + ["the " + "o" * 101]
    cases = [case(tokenizer, text) for text in texts] + [case(tokenizer, *PAIR)]
    cases.append(case(tokenizer, *PAIR, bare=True))
    for number, strategy in enumerate(["longest_first", "only_first", "only_second"]):
        length, left = len(tokenizer.encode(*PAIR).ids) - 5, number == 1
        tokenizer.enable_truncation(
            length, strategy=strategy, direction="left" if left else "right"
        )
        tokenizer.enable_padding(direction="left" if left else "right", pad_to_multiple_of=8)
        cases.append(
            case(tokenizer, *PAIR, max_length=length, truncation=number, left=left, multiple=8)
        )
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return cases


def write_gguf(name: str, kind: str, tokens: list[str], types: list[int], **keys: Any) -> None:
    writer = gguf.GGUFWriter(DATA / name, "llama")
    for key, value in {
        "tokenizer_model": kind,
        "token_list": tokens,
        "token_types": types,
        **keys,
    }.items():
        getattr(writer, f"add_{key}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def sentencepiece_gguf(name: str, kind: str, trained: Any, **keys: Any) -> dict[str, Any]:
    ids = range(len(trained))
    types = [
        2
        if trained.is_unknown(i)
        else 3
        if trained.is_control(i)
        else 6
        if trained.is_byte(i)
        else 1
        for i in ids
    ]
    scores = [trained.get_score(i) for i in ids]
    write_gguf(
        name,
        kind,
        trained.id_to_piece(list(ids)),
        types,
        token_scores=scores,
        unk_token_id=0,
        eos_token_id=2,
        **keys,
    )
    cases = []
    for text in [text[:36] for text in samples.TEXTS[:-3]]:
        got = trained.encode(text, add_bos=kind == "llama", add_eos=kind == "t5")
        cases.append({"texts": [text], "ids": numbers(got)})
    return {"name": name, "path": name, "cases": cases}


def vocabulary_gguf(
    name: str, kind: str, tokenizer: Any, cases: Any, **keys: Any
) -> dict[str, Any]:
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    if kind == "bert":
        tokens[3:] = [token[2:] if token.startswith("##") else "▁" + token for token in tokens[3:]]
    write_gguf(name, kind, tokens, [3] * 3 + [1] * (len(tokens) - 3), **keys)
    return {
        "name": name,
        "path": name,
        "cases": [{key: c[key] for key in ("texts", "ids")} for c in cases[:-4]],
    }


def record_tokenizers() -> Any:
    """Gives the one for the language model."""
    unigram, charsmap = train_unigram()
    trained = train_models(unigram)

    def build(fields: dict[str, Any]) -> Any:
        return Tokenizer.from_str(json.dumps(fields | {"model": trained[fields["model"]]}))

    whole = families(charsmap)
    entries = {
        name: {"name": name, "tokenizer": fields, "cases": family_cases(build(fields))}
        for name, fields in whole.items()
    }
    for name, (fields, text) in single_stages().items():
        entries[name] = {"name": name, "tokenizer": fields, "cases": [case(build(fields), text)]}
    scored = train_sentencepiece(
        "bpe",
        vocab_size=420,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
    )
    merges = [" ".join(pair) for pair in trained["bytes"]["merges"]]
    files = [
        sentencepiece_gguf("llama.gguf", "llama", scored),
        sentencepiece_gguf(
            "t5.gguf", "t5", unigram, precompiled_charsmap=charsmap, remove_extra_whitespaces=True
        ),
        vocabulary_gguf(
            "bert.gguf",
            "bert",
            build(whole["BERT"]),
            entries["BERT"]["cases"],
            unk_token_id=0,
            bos_token_id=1,
            sep_token_id=2,
        ),
        vocabulary_gguf(
            "qwen2.gguf",
            "gpt2",
            build(whole["Qwen"]),
            entries["Qwen"]["cases"],
            tokenizer_pre="qwen2",
            token_merges=merges,
            bos_token_id=0,
            chat_template=templates.CHAT,
        ),
    ]
    del trained["words"]["vocab"]["\0"]  # which the test puts back, as Jansson cannot read it
    write_json("tokenizers.json", {"models": trained, "tokenizers": [*entries.values(), *files]})
    return build(whole["Qwen"])


def write_json(name: str, content: dict[str, Any]) -> None:
    """A line for each item of its lists."""

    def dump(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    members = [
        f'"{key}":'
        + ("[\n" + ",\n".join(map(dump, value)) + "]" if isinstance(value, list) else dump(value))
        for key, value in content.items()
    ]
    (DATA / name).write_text("{" + ",\n".join(members) + "}\n")


def record_templates() -> None:
    cases = []
    for name, source in templates.PARTS.items():
        expected = samples.jinja_render(source, templates.VARIABLES)
        assert expected is not None, name
        cases.append({"name": name, "template": source, "expected": expected})
    write_json("templates.json", {"variables": templates.VARIABLES, "cases": cases})


def record_model(tokenizer: Any) -> None:
    """A Llama with seeded weights, large enough that no choice hangs on rounding."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "head_dim": 16, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=320,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=700,
        initializer_range=0.5,
        bos_token_id=0,
        eos_token_id=2,
        **sizes,
    )
    model = transformers.LlamaForCausalLM(config)
    folder = DATA / "model"
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"bos_token": "<s>", "eos_token": {"content": "<|im_end|>"}, "model_max_length": 700}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")
    (folder / "chat_template.jinja").write_text(templates.CHAT)
    variables = {
        "messages": [{"role": "user", "content": "Hello"}],
        "bos_token": "<s>",
        "add_generation_prompt": True,
    }
    runs = {
        "raw": ("Hello, world", 1.0),
        "chat": (samples.jinja_render(templates.CHAT, variables), 1.0),
        "penalty": (samples.TEXTS[2] * 9, 1.8),
    }
    cases = []
    for name, (prompt, penalty) in runs.items():
        ids = tokenizer.encode(prompt).ids
        whole = model.generate(
            torch.tensor([ids]), max_new_tokens=24, do_sample=False, repetition_penalty=penalty
        )
        new = [token for token in whole[0, len(ids) :].tolist() if token != 2]
        (DATA / f"{name}.txt").write_bytes(tokenizer.decode(new).encode())
        cases.append({"name": name, "prompt": prompt, "penalty": penalty, "ids": numbers(new)})
    write_json("greedy.json", {"cases": cases})


def record_encoder() -> None:
    """It gives each id as a one-hot vector."""
    source = """<ir_version: 8, opset_import: ["": 17]>
        encoder (int64[batch, length] input_ids) => (float[batch, length, 4] states)
        <float[4, 4] rows = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}>
        { states = Gather(rows, input_ids) }"""
    onnx.save(onnx.parser.parse_model(source), DATA / "encoder.onnx")


if __name__ == "__main__":
    record_model(record_tokenizers())
    record_templates()
    record_encoder()
