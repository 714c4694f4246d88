"""Shows a `tn_tensor *` or a `tn::tensor` in gdb: what it is, then the text of tn_print.

It only reads memory, so it works on a core file. Offsets come from the library's table
`tn_debugger_members`, so it needs no debug information. The layout of the text follows
lib/api/print/print.c, and tests/cxx/debugger.sh holds the two together.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import gdb

THRESHOLD, EDGE_ITEMS, PRECISION, LINE_WIDTH = 1000, 3, 4, 80
INDENT = len("tensor(")
MAX_RANK = 16
ABSENT, CONTIGUOUS, SEQUENCE = 1, 2, 16  # TN_OPERAND_
MOST_ITEMS = 8  # of a sequence
MOST_VALUES = 100_000  # a summary of a high rank can be longer than anybody would wait for

Number = bool | int | float


@dataclass
class Dtype:
    name: str
    python_name: str
    bits: int
    decode: Callable[[int], Number]


def signed(bits: int) -> Callable[[int], Number]:
    return lambda word: word - (word >> (bits - 1) << bits)


def ieee(code: str, shift: int = 0) -> Callable[[int], Number]:
    size = struct.calcsize(code)
    return lambda word: struct.unpack(f"<{code}", (word << shift).to_bytes(size, "little"))[0]


def minifloat(bits: int, fraction_bits: int, bias: int, *nans: int) -> Callable[[int], Number]:
    def decode(word: int) -> Number:
        sign, rest = divmod(word, 1 << (bits - 1))
        exponent, fraction = divmod(rest, 1 << fraction_bits)
        significand = fraction + (exponent > 0) * (1 << fraction_bits)
        size = math.ldexp(significand, max(exponent, 1) - bias - fraction_bits)
        return math.nan if word in nans else -size if sign else size

    return decode


# In the order of tn_dtype, from 1.
DTYPES = [
    Dtype("bool", "bool", 8, bool),
    *(Dtype(f"i{n}", f"int{n}", n, signed(n)) for n in (8, 16, 32, 64)),
    *(Dtype(f"u{n}", f"uint{n}", n, int) for n in (8, 16, 32, 64)),
    Dtype("f16", "float16", 16, ieee("e")),
    Dtype("bf16", "bfloat16", 16, ieee("f", 16)),
    Dtype("f32", "float32", 32, ieee("f")),
    Dtype("f64", "float64", 64, ieee("d")),
    Dtype("f8e4m3fn", "float8_e4m3fn", 8, minifloat(8, 3, 7, 0x7F, 0xFF)),
    Dtype("f8e4m3fnuz", "float8_e4m3fnuz", 8, minifloat(8, 3, 8, 0x80)),
    Dtype("f8e5m2", "float8_e5m2", 8, ieee("e", 8)),
    Dtype("f8e5m2fnuz", "float8_e5m2fnuz", 8, minifloat(8, 2, 16, 0x80)),
    Dtype("f8e8m0", "float8_e8m0fnu", 8, lambda w: math.nan if w == 0xFF else 2.0 ** (w - 127)),
    Dtype("f4e2m1", "float4_e2m1fn", 4, minifloat(4, 1, 1)),
    Dtype("i4", "int4", 4, signed(4)),
    Dtype("u4", "uint4", 4, int),
    Dtype("i2", "int2", 2, signed(2)),
    Dtype("u2", "uint2", 2, int),
]


class Memory:
    """The structs of the library that is being debugged."""

    def __init__(self) -> None:
        self.order: Literal["big", "little"] = "little"
        if "big endian" in gdb.execute("show endian", to_string=True):
            self.order = "big"
        self.members: dict[str, tuple[int, int]] = {}
        row = int(gdb.parse_and_eval("(char *)&tn_debugger_members"))
        while name := self.text(row):
            self.members[name] = (self.integer(row + 56, 4), self.integer(row + 60, 4))
            row += 64

    def integer(self, address: int, size: int, is_signed: bool = False) -> int:
        found = bytes(gdb.selected_inferior().read_memory(address, size))
        return int.from_bytes(found, self.order, signed=is_signed)

    def text(self, address: int) -> str:
        return gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string(errors="replace")

    def get(self, address: int, member: str) -> int:
        offset, size = self.members[member]
        return self.integer(address + offset, size)

    def list(self, address: int, member: str, count: int) -> list[int]:
        first = address + self.members[member][0]
        return [self.integer(first + 8 * i, 8, True) for i in range(count)]


class Tensor:
    def __init__(self, memory: Memory, address: int) -> None:
        self.memory, self.address = memory, address
        self.flags, self.storage = self.get("operand.flags"), self.get("storage")
        self.rank = int(signed(32)(self.get("operand.shape.rank")))
        code = self.get("operand.dtype")
        if not self.flags & ABSENT and not (
            1 <= code <= len(DTYPES) and -1 <= self.rank <= MAX_RANK
        ):
            raise ValueError("no tensor is there")
        self.dtype = DTYPES[code - 1]
        self.shape = memory.list(address, "tn_tensor.operand.shape.size", self.rank)
        self.strides = memory.list(address, "tn_tensor.operand.strides", self.rank)

    def get(self, member: str) -> int:
        return self.memory.get(self.address, f"tn_tensor.{member}")

    def describe(self, is_brief: bool = False) -> str:
        if self.flags & ABSENT:
            return "None"
        if self.flags & SEQUENCE:
            return self.describe_sequence()
        sizes = ", ".join("?" if size < 0 else str(size) for size in self.shape)
        heading = f"{self.dtype.name} " + (f"[{sizes}]" if self.rank >= 0 else "of unknown rank")
        if not self.storage:
            return heading + (", symbolic" if self.get("recording") else ", without memory")
        device = self.memory.get(self.storage, "storage.device")
        name = self.memory.text(self.memory.get(device, "device.info.name"))
        heading += f" on {name}" + ("" if self.flags & CONTIGUOUS else f", strides {self.strides}")
        if name != "cpu" or is_brief:
            return heading
        if self.may_be_packed():
            return heading + ", a model's weight, which a plan may hold in another form"
        try:
            return f"{heading}\n{self.text()}"
        except (gdb.MemoryError, OverflowError) as problem:
            return f"{heading} <{problem}>"

    def describe_sequence(self) -> str:
        count, size = self.get("item_count"), self.memory.members["tn_tensor.items"][1]
        lines = [f"a sequence of {count}" if self.get("items") else "a sequence"]
        for i in range(min(count, MOST_ITEMS)):
            item = self.memory.integer(self.get("items") + i * size, size)
            lines.append(f"[{i}] {Tensor(self.memory, item).describe()}")
        return "\n".join(lines + ["..."] * (count > MOST_ITEMS))

    def may_be_packed(self) -> bool:
        """The pages under such a weight are given back, and a debugger would read zeros."""
        get, root = self.memory.get, self.storage
        if get(root, "storage.kind") == self.memory.members["STORAGE_PART"][0]:
            root = get(root, "storage.context")
        return bool(get(root, "storage.weights")) and not get(self.storage, "storage.is_pinned")

    def shown(self, size: int) -> list[int]:
        if math.prod(self.shape) <= THRESHOLD or size <= 2 * EDGE_ITEMS:
            return list(range(size))
        return [*range(EDGE_ITEMS), *range(size - EDGE_ITEMS, size)]

    def values(self) -> Iterator[Number]:
        bits, offset = self.dtype.bits, self.get("offset")
        start = self.get("operand.data") - (offset * bits + 7) // 8
        places = [self.shown(size) for size in self.shape]
        if math.prod(map(len, places)) > MOST_VALUES:
            raise OverflowError("too many dimensions to show")
        for index in itertools.product(*places):
            element = offset + sum(i * step for i, step in zip(index, self.strides, strict=True))
            byte, shift = divmod(element * bits, 8)
            word = self.memory.integer(start + byte, (bits + 7) // 8)
            yield self.dtype.decode(word >> shift & ((1 << bits) - 1))

    def block(self, dim: int, words: Iterator[str], width: int) -> str:
        if dim == self.rank:
            return next(words).rjust(width)
        inner, indent = self.rank - dim - 1, INDENT + dim
        items = [self.block(dim + 1, words, width) for _ in self.shown(self.shape[dim])]
        if len(items) < self.shape[dim]:
            items.insert(EDGE_ITEMS, "..." if inner else " ...")
        each = 1 if inner else max(1, (LINE_WIDTH - indent) // (width + 2))
        lines = (", ".join(items[i : i + each]) for i in range(0, len(items), each))
        return "[" + ("," + "\n" * max(inner, 1) + " " * (indent + 1)).join(lines) + "]"

    def suffixes(self, has_values: bool) -> Iterator[str]:
        if not has_values and self.rank != 1:
            yield f"size={tuple(self.shape)}"
        if self.dtype.name not in (("f32", "i64", "bool") if has_values else ("f32",)):
            yield f"dtype=torch.{self.dtype.python_name}"
        get, history, base = self.memory.get, self.get("history"), self.get("base")
        is_stale = base and self.get("rewrites") != get(base, "tn_tensor.rewrites")
        if is_stale and (history or get(base, "tn_tensor.history")):
            yield "grad_fn=<AsStridedBackward0>"
        elif history:
            name = self.gradient_name(history)
            yield f"grad_fn=<{name}>" if name else "requires_grad=True"

    def gradient_name(self, node: int) -> str:
        get, op = self.memory.get, self.memory.get(node, "tape_node.op")
        given = get(node, "tape_node.name") or (op and get(op, "tn_op.def.gradient_name"))
        if given or not op:
            return self.memory.text(given) if given else ""
        words = self.memory.text(get(op, "tn_op.def.name")).split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + "Backward0"

    def text(self) -> str:
        has_values = math.prod(self.shape) > 0
        text = "tensor([]"
        if has_values:
            words, width = spell(list(self.values()))
            text = "tensor(" + self.block(0, iter(words), width)
        used = len(text.rpartition("\n")[2]) + 2
        for suffix in self.suffixes(has_values):
            fits = used + len(suffix) + 2 <= LINE_WIDTH
            text += (", " if fits else ",\n" + " " * INDENT) + suffix
            used = len(suffix) + (used + 2 if fits else INDENT)
        return text + ")"


def spell(values: list[Number]) -> tuple[list[str], int]:
    """All in one notation, and their width. Zeros, infinities and NaN have no say in either."""
    if not isinstance(values[0], float):
        return [str(value) for value in values], max(len(str(value)) for value in values)
    ordinary = [value for value in values if math.isfinite(value) and value != 0]
    least, most = min(map(abs, ordinary), default=1), max(map(abs, ordinary), default=1)
    style = f".{PRECISION}f"
    if most / least > 1000 or most > 1e8 or least < 1e-4:
        style = f".{PRECISION}e"
    elif all(value == math.ceil(value) for value in ordinary):
        style = "#.0f"
    width = max((len(format(value, style)) for value in ordinary), default=1)
    return [format(value, style) for value in values], width


class Printer:
    def __init__(self, pointer: gdb.Value, if_null: str) -> None:
        self.pointer, self.if_null = pointer, if_null

    def to_string(self) -> str:
        address = int(self.pointer)
        if not address:
            return self.if_null
        # A backtrace asks for summaries, from gdb 13 on.
        is_brief = hasattr(gdb, "print_options") and gdb.print_options().get("summary", False)
        try:
            return Tensor(Memory(), address).describe(is_brief)
        except (gdb.error, ValueError, OverflowError) as problem:
            return f"{address:#x} <{problem}>"


def find_printer(value: gdb.Value) -> Printer | None:
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        return find_printer(value.referenced_value())
    if value.is_optimized_out:
        return None
    if kind.code == gdb.TYPE_CODE_PTR and kind.target().strip_typedefs().tag == "tn_tensor":
        return Printer(value, "NULL")
    if kind.tag in ("tn::tensor", "tn::selection"):
        return Printer(value["held_"]["object_"], "None")
    return None


(gdb.current_objfile() or gdb).pretty_printers.append(find_printer)
