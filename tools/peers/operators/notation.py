"""Calls in the notation of an operator's `cases` (docs/conformance.md), and tensors for them.

A `!` before an input marks a weight, which is a constant in a plan.
"""

import functools
import math
import re
from typing import Any

import torch
from dtypes import DTYPES

from .library import FLOATS, INTS, STRING, Operator, Refused

LAYOUTS = ("contiguous", "transposed", "sliced", "stepped", "broadcast")
INPUT = re.compile(r"!?(\w*)([\[{(])(.*)[\]})](?::(.+?)\.\.(.+)|:(regular|definite))?")
PERIOD = 1_000_003  # of the random values, since drawing tens of millions takes long


def value_of(word: str) -> Any:
    for convert in (int, float):
        try:
            return convert(word)
        except ValueError:
            pass
    return DTYPES.get(word, word)


def input_words(case: str) -> list[str]:
    return [word for word in case.split() if "=" not in word and word[0] != "@"]


def attributes_of(op: Operator, case: str) -> dict[str, Any]:
    """Where the operator does not say which are lists, a comma does."""
    attributes: dict[str, Any] = {}
    for name, text in (word.split("=") for word in case.split() if "=" in word):
        kind = op.attributes.get(name, STRING if name == "equation" else None)
        if kind == STRING:
            attributes[name] = text
        elif kind in (INTS, FLOATS) or "," in text:
            attributes[name] = [value_of(word) for word in text.split(",") if word]
        else:
            attributes[name] = value_of(text)
    return attributes


@functools.lru_cache(maxsize=1)
def uniform() -> torch.Tensor:
    return torch.rand(PERIOD, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@functools.lru_cache(maxsize=12)
def drawn(
    dtype: torch.dtype, low: float, high: float, count: int, operand: int, device: str
) -> torch.Tensor:
    values = uniform()[operand * 50_021 % (PERIOD // 2) :][:count]
    if dtype.is_floating_point:
        values = low + values * (high - low)
    else:
        first = math.ceil(low if dtype.is_signed else max(low, 0))
        values = (first + values * (math.floor(high) + 1 - first)).floor()
    return values.to(device, dtype).repeat(-(-count // len(values)))


def laid_out(word: str, dtype: torch.dtype, layout: str, operand: int, device: str) -> torch.Tensor:
    """A transposed batch of pictures is channels-last. `sliced` has a gap after each row, `stepped`
    one after each element, and `broadcast` a first stride of 0."""
    match = INPUT.fullmatch(word)
    assert match, f"cannot make sense of {word}"
    shape = [int(size) for size in match[3].split(",") if size]
    default = (0, 1) if dtype == torch.bool else (-2, 2) if dtype.is_floating_point else (-99, 99)
    low, high = (float(match[4]), float(match[5])) if match[4] else default

    def dense(sizes: list[int]) -> torch.Tensor:
        count = math.prod(sizes)
        step = 1 << max(count.bit_length() - 2, 12)  # few different sizes, to draw less often
        room = (count // step + 1) * step
        return drawn(dtype, low, high, room, operand, device)[:count].view(sizes)

    if not shape or layout == "contiguous":
        return dense(shape)
    if layout == "transposed" and len(shape) > 3:
        return dense([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    if layout == "transposed":
        return dense([*shape[:-2], *shape[-2:][::-1]]).transpose(-1, max(-2, -len(shape)))
    if layout == "sliced":
        return dense([*shape[:-1], shape[-1] + 7])[..., 3:-4]
    if layout == "stepped":
        return dense([*shape[:-1], 2 * shape[-1]])[..., ::2]
    return dense([1, *shape[1:]]).expand(shape)


def made_dominant(tensor: torch.Tensor, kind: str) -> torch.Tensor:
    """In the same layout, unless that repeats a matrix's rows."""
    rows, columns = tensor.shape[-2:]
    large = torch.eye(rows, columns) * (4 * math.sqrt(rows) + 2 * torch.arange(columns))
    values = tensor + (large.flip(0) if kind == "regular" else large).to(tensor)
    if 0 in tensor.stride():
        return values
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(values)


def inputs_of(
    op: Operator, case: str, dtype: str, layout: str, device: str
) -> list[torch.Tensor | None]:
    """Only the first input takes the layout."""
    tensors: list[torch.Tensor | None] = []
    for i, word in enumerate(input_words(case)):
        match = INPUT.fullmatch(word)
        if not match:
            tensors.append(None)
            continue
        host = i < len(op.inputs) and "#" in op.inputs[i]
        if match[1] and match[1] not in DTYPES:
            raise Refused(f"PyTorch, which makes the inputs, has no {match[1]}")
        own = DTYPES[match[1] or ("i64" if host or match[2] == "{" else dtype)]
        if match[2] == "[":
            tensor = laid_out(word, own, "contiguous" if i else layout, i, device)
            tensors.append(made_dominant(tensor, match[6]) if match[6] else tensor)
            continue
        values = [value_of(value) for value in match[3].split(",")]
        literal = torch.tensor(values if match[2] == "{" else values[0]).to(own)
        tensors.append(literal if host else literal.to(device))
    return tensors
