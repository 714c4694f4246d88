"""Runs calls in PyTorch and writes them down. tests/ops/fixture.h describes the format."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from dtypes import DTYPES

NAMES = {dtype: name for name, dtype in DTYPES.items()}

Function = Callable[..., Any]

# What inputs can be derived by, with tenon's arguments.
VIEWS: dict[str, Function] = {
    "transpose": torch.transpose,
    "permute": torch.permute,
    "expand": torch.Tensor.expand,
    "select": torch.select,
    "slice": torch.ops.aten.slice,
    "reshape": torch.reshape,
}


@dataclass(frozen=True, eq=False)
class Input:
    """A named tensor: given by its values, or made by a call."""

    name: str
    values: Any = None
    call: Function | None = None
    arguments: tuple[Any, ...] = ()


def spell_float(value: float, dtype: Any) -> str:
    """The shortest decimal that reads back as this value."""
    if not math.isfinite(value):
        return repr(value)
    spellings = (f"{value:.{digits}g}" for digits in range(1, 18))
    shortest = next(s for s in spellings if torch.tensor(float(s), dtype=dtype).item() == value)
    return min(shortest, f"{value:.17g}", key=len)


def spell_values(tensor: Any) -> str:
    values = tensor.flatten().tolist()
    if tensor.is_floating_point():
        return ",".join(spell_float(value, tensor.dtype) for value in values)
    return ",".join(str(int(value)) for value in values)


def spell(argument: Any) -> str:
    """A list is a list of integers, and a tuple a list of inputs."""
    if isinstance(argument, Input):
        return argument.name
    if argument is None or isinstance(argument, bool):
        return str(argument).lower()
    if isinstance(argument, torch.dtype):
        return NAMES[argument]
    if isinstance(argument, str):
        return '"' + argument.replace("\n", "\\n") + '"'
    if isinstance(argument, list | tuple):
        inside = ",".join(spell(item) for item in argument)
        return f"[{inside}]" if isinstance(argument, list) else f"({inside})"
    return repr(argument)


def describe(tensor: Any, bases: dict[Input, Any]) -> str:
    text = NAMES[tensor.dtype] + spell(list(tensor.shape))
    if not tensor.is_contiguous():
        text += "/" + spell(list(tensor.stride()))
    for base, given in bases.items():
        if tensor.numel() and tensor.untyped_storage().data_ptr() == given.data_ptr():
            text += f"@{base.name}+{tensor.storage_offset()}"
    return f"{text}:{spell_values(tensor)}"


def build(argument: Any, made: dict[Input, Any]) -> Any:
    """The argument as PyTorch takes it. Within one case each input is made once."""
    if isinstance(argument, tuple):
        return [build(item, made) for item in argument]
    if not isinstance(argument, Input):
        return argument
    if argument not in made:
        if argument.call:
            made[argument] = argument.call(*(build(a, made) for a in argument.arguments))
        else:
            made[argument] = argument.values.clone()
    return made[argument]


class Recorder:
    def __init__(self, script: str = "record_cases.py") -> None:
        self.lines = [f"# Recorded from PyTorch {torch.__version__} by tools/peers/{script}"]
        self.case_count = 0
        self.failure_count = 0
        self.input_count = 0
        self.generator = torch.Generator().manual_seed(1)

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def new_name(self) -> str:
        self.input_count += 1
        return f"${self.input_count}"

    def tensor(self, values: Any, dtype: str = "f32") -> Input:
        """An input with these values: nested lists, a number or a tensor."""
        result = Input(self.new_name(), torch.as_tensor(values, dtype=DTYPES[dtype]).contiguous())
        self.lines.append(f"{result.name} = {describe(result.values, {})}")
        return result

    def random(self, shape: Sequence[int], dtype: str = "f32") -> Input:
        """Small values that are short to write, with ties: quarters in [-3, 3], or integers."""
        low, high = (0, 1) if dtype == "bool" else (0, 12) if dtype[0] == "u" else (-12, 12)
        values = torch.randint(low, high + 1, list(shape), generator=self.generator)
        return self.tensor(values / 4 if "f" in dtype else values, dtype)

    def view(self, view: str, *arguments: Any) -> Input:
        return self.step(view, VIEWS[view], *arguments)

    def step(self, name: str, function: Function, *arguments: Any) -> Input:
        """An input that tn_NAME(arguments) makes."""
        result = Input(self.new_name(), call=function, arguments=arguments)
        self.lines.append(f"{result.name} = {name} {' '.join(map(spell, arguments))}")
        return result

    def tolerance(self, epsilons: float, floor: float = 0) -> None:
        """From now on floats may be off by so many epsilons of max(|expected|, floor)."""
        self.lines.append(f"tolerance {epsilons:g} {floor:g}")

    def case(self, name: str, function: Function, *arguments: Any) -> None:
        """Records tn_NAME(arguments) as doing what `function` does with them."""
        made: dict[Input, Any] = {}
        built = [build(argument, made) for argument in arguments]
        try:
            outcome = self.outcome(function(*built), made)
        except (RuntimeError, IndexError, ValueError, TypeError, OverflowError) as error:
            if "not implemented for 'UInt" in str(error):
                return  # PyTorch has few kernels for u16, u32 and u64, so there is nothing to match
            outcome = ["fails"]
            self.failure_count += 1
        self.lines.append(" ".join([name, *map(spell, arguments), "->", *outcome]))
        self.case_count += 1

    def cases(self, name: str, function: Function, *choices: Iterable[Any]) -> None:
        """One case for each combination of choices, one choice for each argument."""
        for arguments in itertools.product(*choices):
            self.case(name, function, *arguments)

    @staticmethod
    def outcome(result: Any, made: dict[Input, Any]) -> list[str]:
        if isinstance(result, str):
            return [spell(result)]
        if isinstance(result, bool | int | float):
            result = torch.tensor(result, dtype=torch.float64 if type(result) is float else None)
        results = [] if result is None else [result] if torch.is_tensor(result) else list(result)
        bases = {given: tensor for given, tensor in made.items() if not given.call}
        words = [describe(tensor, bases) for tensor in results]
        for base, tensor in bases.items():
            if describe(tensor, {}) != describe(base.values, {}):
                words.append(f"{base.name}={describe(tensor, {})}")
        return words


def contiguous(function: Function) -> Function:
    """For calls whose results are always contiguous in tenon, and only sometimes in PyTorch."""

    def call(*arguments: Any) -> Any:
        result = function(*arguments)
        if (result if torch.is_tensor(result) else result[0]).requires_grad:
            return result  # a copy would hide the name of its gradient function
        return result.contiguous() if torch.is_tensor(result) else [t.contiguous() for t in result]

    return call
