#!/usr/bin/env python3
"""Writes lib/text/tokenizer/unicode_tables.h: how the `tokenizers` package classes characters.

    tools/peers/record_unicode.py

The package's parts have tables of several releases of Unicode, so each is asked about every
character. Run this with Python 3.11, whose Unicode 14 is that of the oldest PCRE2 that we support.
"""

import bisect
import subprocess
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).resolve().parents[2] / "lib" / "text" / "tokenizer" / "unicode_tables.h"
CHARACTERS = [chr(code) for code in range(0x80, 0x110000) if not 0xD800 <= code < 0xE000]


def kept_by(normalizer: Any, characters: Iterable[str]) -> str:
    return str(normalizer.normalize_str("".join(characters)))


def matching(pattern: str, characters: Iterable[str]) -> set[str]:
    return set(kept_by(normalizers.Replace(Regex(f"[^{pattern}]+"), ""), characters))


def each_normalized(normalizer: Any, texts: list[str]) -> list[str]:
    return kept_by(normalizer, "!\0".join(texts)).split("!\0")


def dropped_by(normalizer: Any, characters: list[str]) -> set[str]:
    results = kept_by(normalizer, "0".join(characters)).split("0")
    return {c for c, result in zip(characters, results, strict=True) if not result}


def isolated_by(pre_tokenizer: Any, characters: list[str]) -> set[str]:
    pieces = pre_tokenizer.pre_tokenize_str("a" + "aa".join(characters) + "a")
    return {piece for piece, _ in pieces if len(piece) == 1} - {"a"}


def bert(clean_text: bool, strip_accents: bool) -> Any:
    return normalizers.BertNormalizer(clean_text, False, strip_accents, False)


def character_sets(characters: list[str]) -> dict[str, set[str]]:
    # A mark of any combining class changes places with that of class 240 or that of class 1.
    probes = [f"a\u0345{c}\u0334" for c in characters]
    forms = each_normalized(normalizers.NFKD(), probes)
    return {
        "controls": dropped_by(bert(True, False), characters),
        "marks": dropped_by(normalizers.StripAccents(), characters),
        "nonspacing_marks": dropped_by(bert(False, True), characters),
        "numbers": isolated_by(pre_tokenizers.Digits(individual_digits=True), characters),
        "punctuation": isolated_by(pre_tokenizers.Punctuation(), characters),
        "normalized": {
            probe[2] for probe, form in zip(probes, forms, strict=True) if probe != form
        },
    }


def recent_lowercase(characters: list[str]) -> dict[str, int]:
    lowered = each_normalized(normalizers.Lowercase(), characters)
    return {c: ord(low) for c, low in zip(characters, lowered, strict=True) if low != c.lower()}


def stand_ins(assigned: list[str]) -> dict[str, int]:
    """For each character whose category is not Unicode 14's, the nearest older one of its kind."""
    han, alphabetic = matching(r"\p{Han}", assigned), matching(r"\p{Alphabetic}", assigned)
    chosen = {}
    for category in sorted({unicodedata.category(c) for c in assigned} - {"Cn", "Co"}):
        older, recent = defaultdict(list), []
        for c in sorted(matching(rf"\p{{{category}}}", assigned)):
            kind = (len(c.encode()), c in han, c in alphabetic)
            if unicodedata.category(c) == category:
                older[kind].append(ord(c))
            else:
                recent.append((c, kind))
        for c, kind in recent:
            codes = older[kind] or older[kind[0], False, kind[2]]
            chosen[c] = codes[max(bisect.bisect(codes, ord(c)) - 1, 0)]
    return chosen


def table(name: str, values: dict[str, int] | set[str]) -> str:
    rows: list[list[int]] = []
    for c in sorted(values):
        value = values[c] if isinstance(values, dict) else 0
        if rows and rows[-1][1:] == [ord(c) - 1, value]:
            rows[-1][1] = ord(c)
        else:
            rows.append([ord(c), ord(c), value])
    text = ", ".join("{" + ", ".join(hex(n) if n else "0" for n in row) + "}" for row in rows)
    return f"static const character_range {name}[] = {{{text}}};\n"


def main() -> None:
    assert unicodedata.unidata_version == "14.0.0"
    # The planes between have no characters in any release.
    characters = [c for c in CHARACTERS if not 0x40000 <= ord(c) < 0xE0000]
    assigned = sorted(matching(r"\P{Cn}", characters))
    tables: dict[str, Any] = character_sets(characters)
    tables |= {"recent_lowercase": recent_lowercase(characters), "stand_ins": stand_ins(assigned)}
    heading = (
        f"/* Written by tools/peers/record_unicode.py, from tokenizers {tokenizers.__version__}."
        " See unicode.h. */\n"
    )
    OUTPUT.write_text("\n".join([heading, *(table(*item) for item in tables.items())]))
    subprocess.run(["clang-format", "-i", OUTPUT], check=True)


if __name__ == "__main__":
    main()
