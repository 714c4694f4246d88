"""Holds libtenon-text against `tokenizers` and `jinja2`, on real tokenizers and templates.

    check_text.py BUILD [--vocabularies LLAMA_CPP/models] [PART...]

The parts are tokenizers, characters, gguf and templates.

llama.cpp's folder has the vocabularies of the Llama, Qwen and Gemma families, the ids of some texts
in each, and many chat templates.
"""

import argparse
import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import tokenizers
from text import samples
from text.binding import Library, TenonError, Tokenizer

# jinja2 fails there. Here a filter such as `map` gives a list, so they work.
MAKES_JSON_OF_A_GENERATOR = {"llama-cpp-deepseek-r1"}


class Tally:
    def __init__(self) -> None:
        self.tried: Counter[str] = Counter()
        self.differing: Counter[str] = Counter()
        self.has_failed = False

    def compare(self, kind: str, given: Any, ours: Any, theirs: Any) -> None:
        self.tried[kind] += 1
        if ours == theirs:
            return
        self.differing[kind] += 1
        if self.differing[kind] <= 2:
            pairs = enumerate(zip(ours or "", theirs or "", strict=False))
            at = max(next((i for i, (a, b) in pairs if a != b), 0) - 3, 0)
            print(f"  {kind} of {given!a:.200}, from {at}:")
            print(f"    ours   {ours and ours[at:]!a:.200}")
            print(f"    theirs {theirs and theirs[at:]!a:.200}")

    def report(self, name: str) -> None:
        print(
            f"{name}:",
            ", ".join(f"{kind} {n - self.differing[kind]}/{n}" for kind, n in self.tried.items()),
        )
        self.has_failed |= bool(self.differing)
        self.tried.clear()
        self.differing.clear()


def has_true_offsets(theirs: Any, text: str) -> bool:
    """The package's slip after a character that BPE drops, or Precompiled at the start."""
    if isinstance(theirs.model, tokenizers.models.Unigram):
        starts = [0] + [end for token, (_, end) in tokens_of(theirs, text) if token.startswith("<")]
        return all(
            theirs.normalizer.normalize_str(text[at : at + 1]) for at in starts if at < len(text)
        )
    if isinstance(theirs.decoder, tokenizers.decoders.ByteLevel):
        spelt = tokenizers.normalizers.ByteLevel().normalize_str(text)
        return all(theirs.token_to_id(character) is not None for character in spelt)
    return True


def tokens_of(theirs: Any, text: str) -> list[tuple[str, tuple[int, int]]]:
    encoding = theirs.encode(text, add_special_tokens=False)
    return list(zip(encoding.tokens, encoding.offsets, strict=True))


def check_tokenizer(tally: Tally, ours: Tokenizer, theirs: Any, count: int) -> None:
    theirs.no_padding()
    theirs.no_truncation()
    chance = random.Random(0)
    texts = [*samples.TEXTS, *samples.mixed_texts(count, 0)]
    for text in [*texts, "".join(texts)]:
        expected, got = theirs.encode(text), ours.encode(text)
        tally.compare("ids", text, got.ids, expected.ids)
        if len(text) < 1000 and has_true_offsets(theirs, text):
            tally.compare(
                "offsets", text, got.offsets, samples.byte_offsets(text, expected.offsets)
            )
        ids = chance.choice([expected.ids, chance.sample(expected.ids, len(expected.ids))])
        keep = chance.random() < 0.5
        tally.compare("decoding", ids, ours.decode(ids, keep), theirs.decode(ids, not keep))
    for _ in range(count // 4):
        pair, length, left = chance.sample(texts, 2), chance.randint(6, 40), chance.random() < 0.5
        theirs.enable_truncation(length, direction="left" if left else "right")
        expected, got = (
            theirs.encode(*pair),
            ours.encode(*pair, max_length=length, truncate_left=left),
        )
        tally.compare("pairs", pair, got.ids + got.type_ids, expected.ids + expected.type_ids)


def check_characters(tally: Tally, library: Library) -> None:
    """Each character of the planes in use, through each stage that classes characters."""
    normalizers, cuts = tokenizers.normalizers, tokenizers.pre_tokenizers
    cased = tokenizers.Regex(r"[\p{Lu}\p{Lt}\p{Lm}]|\p{Ll}+|\p{M}+\d|\p{S}a|\p{P}\d?|\p{Han}a\d")
    stages = [
        *(normalizers.BertNormalizer(), normalizers.StripAccents(), normalizers.Lowercase()),
        *(normalizers.NFC(), normalizers.NFKC(), normalizers.NFD()),
        *(cuts.BertPreTokenizer(), cuts.Digits(), cuts.Whitespace(), cuts.ByteLevel()),
        cuts.Split(cased, "isolated"),
    ]
    codes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE1000), 0xF0000]
    vocabulary = {c: i for i, c in enumerate(sorted(cuts.ByteLevel.alphabet()))}
    for stage in stages:
        theirs = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
        spelling = [cuts.ByteLevel(add_prefix_space=True, use_regex=False)]  # marks each piece
        if isinstance(stage, normalizers.Normalizer):
            theirs.normalizer, theirs.pre_tokenizer = stage, cuts.Sequence(spelling)
        else:
            theirs.pre_tokenizer = cuts.Sequence([stage, *spelling])
        ours = Tokenizer(library, theirs.to_str())
        marks = "\u0334\u0301" if "NF" in type(stage).__name__ else ""
        for first in range(0, len(codes), 256):
            text = "".join(f"a{chr(code)}{marks}" for code in codes[first : first + 256])
            tally.compare(
                "blocks", hex(codes[first]), ours.encode(text).ids, theirs.encode(text).ids
            )
        ours.close()
        tally.report(type(stage).__name__)


def check_gguf(tally: Tally, library: Library, folder: Path) -> None:
    for inputs in sorted(folder.glob("*.gguf.inp")):
        try:
            ours = Tokenizer(library, inputs.with_suffix(""))
        except TenonError as error:
            print("refused:", error)
            continue
        texts = inputs.read_bytes().decode().split("\n__ggml_vocab_test__\n")
        for text, line in zip(
            texts, inputs.with_suffix(".out").read_text().splitlines(), strict=False
        ):
            tally.compare(
                "ids", text, ours.encode(text, bare=True).ids, [int(word) for word in line.split()]
            )
        ours.close()
        tally.report(inputs.stem)


def check_templates(tally: Tally, library: Library, folder: Path) -> None:
    ours = Tokenizer(library, '{"model": {"vocab": {"a": 0}}}')
    paths = sorted(folder.glob("*.jinja"))
    for path in paths:
        template = path.read_text()
        for number, variables in enumerate(samples.conversations()):
            expected = samples.jinja_render(template, variables)
            try:
                got: str | None = ours.render(template, json.dumps(variables))
            except TenonError as error:
                got = None if expected is None else str(error)
            if expected is None and path.stem in MAKES_JSON_OF_A_GENERATOR:
                continue
            kind = "refusals" if expected is None else "renderings"
            tally.compare(kind, (path.stem, number), got, expected)
    tally.report(f"{len(paths)} templates")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=["tokenizers", "characters", "gguf", "templates"]
    )
    parser.add_argument("--vocabularies", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="mixed texts for each tokenizer")
    options = parser.parse_intermixed_args()
    library, tally = Library(options.build), Tally()
    for name, path in (
        samples.real_tokenizers(options.vocabularies) if "tokenizers" in options.parts else ()
    ):
        ours = Tokenizer(library, path)
        check_tokenizer(tally, ours, tokenizers.Tokenizer.from_file(str(path)), options.count)
        ours.close()
        tally.report(name)
    if "characters" in options.parts:
        check_characters(tally, library)
    if options.vocabularies and "gguf" in options.parts:
        check_gguf(tally, library, options.vocabularies)
    if options.vocabularies and "templates" in options.parts:
        check_templates(tally, library, options.vocabularies / "templates")
    return tally.has_failed


if __name__ == "__main__":
    sys.exit(main())
