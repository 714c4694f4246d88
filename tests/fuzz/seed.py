"""Fills a fuzzer's corpus with the tests' files and, where they are given, ONNX's node cases.

python3 tests/fuzz/seed.py TARGET CORPUS [NODE_CASES]
"""

import io
import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
FEED_FIELD = 1000  # as in targets.h
TABLES = [
    'Title\nx,y,z\n1.5,"-2",3e1 # note\r\n4,"1,234.5",nan\n',
    "\ufeff;1,5;\u22122;\n;1\u202f000;'4';\n",
    "sep=|\n1|true\n-inf|1.5D+00\n",
    "% a comment\n1\t2,5\n3\t4\n",
    "1 2 3\r4 5 9223372036854775807\r",
]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The fields that hold bytes, in a message whose other fields are all varints."""
    rest = io.BytesIO(message)

    def number() -> int:
        byte = rest.read(1)[0]
        return byte if byte < 128 else byte & 127 | number() << 7

    while rest.tell() < len(message):
        key, value = number(), number()
        if key & 7 == 2:
            yield key >> 3, rest.read(value)


def parts(message: bytes, wanted: int) -> list[bytes]:
    return [content for number, content in fields(message) if number == wanted]


def read(folder: Path, *patterns: str) -> Iterator[bytes]:
    for pattern in patterns:
        yield from (path.read_bytes() for path in sorted(folder.glob(pattern)))


def models(cases: Path) -> Iterator[bytes]:
    """Each case's model with its inputs, leaving out the long forms of those that have two."""
    for case in sorted(cases.iterdir()):
        if "_expanded" not in case.name:
            feeds = read(case, "test_data_set_0/input_*.pb")
            yield (case / "model.onnx").read_bytes() + b"".join(field(FEED_FIELD, f) for f in feeds)


def saved_models() -> Iterator[bytes]:
    """Each signature of the tests' models, in the parts that targets.h lists."""
    folder = TESTS / "savedmodel/models"
    yield from (field(1, graph) for graph in read(folder, "*.pb"))
    for path in sorted(folder.glob("*/saved_model.pb")):
        model = path.read_bytes()
        variables = list(read(path.parent, "variables/*.index", "variables/*-00000-of-00001"))
        for signature in parts(parts(model, 2)[0], 5):
            name = field(4, parts(signature, 1)[0])
            if b"init_op" in name:
                continue
            if len(variables) == 2:
                yield field(1, model) + field(2, variables[0]) + field(3, variables[1]) + name
            elif not variables:
                yield field(1, model) + name


def tokenizers() -> Iterator[bytes]:
    recorded = json.loads((TESTS / "text/data/tokenizers.json").read_bytes())
    for fields in (entry["tokenizer"] for entry in recorded["tokenizers"] if "tokenizer" in entry):
        yield json.dumps(fields | {"model": recorded["models"][fields["model"]]}).encode()
    yield from read(TESTS / "text/data", "*.gguf")


def programs(pattern: str) -> Iterator[bytes]:
    """Each archive's entries, as tests/pytorch/pack.h joins them."""
    for path in sorted((TESTS / "pytorch/programs").glob(pattern)):
        with zipfile.ZipFile(path) as archive:
            yield b"\n\f\f\n".join(
                name.partition("/")[2].encode() + b"\n" + archive.read(name)
                for name in archive.namelist()
            )


def seeds(target: str, cases: Path | None) -> Iterator[bytes]:
    files = TESTS / "formats/files"
    yield from read(TESTS / "fuzz/findings", f"{target}/*")
    if target == "arrays":
        yield from read(files, "*.np[yz]", "*.safetensors", "*.png", "*.jpg")
        if cases:
            yield from read(cases, "test_cast_F*/*/output_0.pb", "test_identity*/*/*.pb")
    elif target == "pytorch":
        yield from read(files, "*.pt", "*.pth")
    elif target == "gguf":
        yield from read(TESTS / "language/files", "*.gguf")
    elif target in ("pt2", "torchscript"):
        yield from programs("*.pt2" if target == "pt2" else "*.pt")
    elif target == "savedmodel":
        yield from saved_models()
    elif target == "tokenizer":
        yield from tokenizers()
    elif target == "template":
        recorded = json.loads((TESTS / "text/data/templates.json").read_bytes())
        yield from (case["template"].encode() for case in recorded["cases"])
    elif target == "text":
        yield from (table.encode(code) for table in TABLES for code in ("utf-8", "utf-16"))
    else:
        yield from read(TESTS.parent, "examples/operator/model/model.onnx")
        if cases:
            yield from models(cases)


def main() -> None:
    target, corpus, *cases = sys.argv[1:]
    for index, seed in enumerate(seeds(target, Path(cases[0]) if cases else None)):
        if len(seed) <= (200000 if target in ("savedmodel", "pt2", "torchscript") else 16384):
            (Path(corpus) / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
