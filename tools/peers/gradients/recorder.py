"""Differentiates calls in PyTorch and writes the gradients down, as tests/ops/gradients.c reads."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from cases.recorder import Function, Input, Recorder, build, describe, spell

# The families in cases/ spell these as other calls, whose gradient functions have other names.
RESPELT = {"sum", "prod", "mean", "sort", "squeeze", "squeeze_", "eigh", "svd", "lstsq"}

# In PyTorch these have the name of the last of several steps, which depends on the operands.
COMPOSED = {"einsum", "repeat_interleave", "scaled_dot_product_attention"}
COMPOSED |= {"index_by", "assign_", "index_fill", "index_fill_"}
COMPOSED |= {"quantile", "nanquantile", "cov", "corrcoef", "diff"}
COMPOSED |= {"cholesky_solve", "logdet", "matrix_norm", "matrix_power"}


def has_nan(x: Any, *_: Any) -> bool:
    return bool(x.isnan().any())


# Where tenon differs on purpose, by the call's arguments. docs/autograd.md lists these.
DIFFERENT: dict[str, Function] = {
    **dict.fromkeys(["amax", "amin", "prod", "cumprod", "adaptive_max_pool1d"], has_nan),
    "atan2": lambda y, x: bool(((y == 0) & (x == 0)).any()),
    **dict.fromkeys(["nanmean", "nanquantile"], lambda x, *_: bool(x.isnan().all(-1).any())),
    "det": lambda x: bool((torch.det(x) == 0).any()),
    "topk": lambda x, *_: bool(x.isinf().any()),  # its order of ties is open
    "hardsigmoid": lambda x: x.dtype == torch.float64,  # it rounds 1 / 6 to f32
    "layer_norm": lambda x, *_: bool((x > 1e4).any()),  # it loses four digits there
}


def is_named_alike(name: str, arguments: list[Any]) -> bool:
    """False where the name is that of a step that only PyTorch takes, or leaves out."""
    if name == "flatten":
        return torch.flatten(*arguments) is not arguments[0]
    if name == "matmul":
        return not (arguments[0].ndim <= 2 < arguments[1].ndim)
    if name == "rms_norm":
        return bool(arguments[0].is_contiguous())
    if name == "program":  # PyTorch renames a view even after a write that it did not tape
        return not any(y.grad_fn is None and y._version for y in arguments[0])
    if name.startswith("interpolate"):
        return arguments[2] != "area"
    return name not in COMPOSED


def given_inputs(argument: Any) -> Iterator[Input]:
    """The inputs with values of their own that an argument is made from."""
    if isinstance(argument, tuple):
        for item in argument:
            yield from given_inputs(item)
    elif isinstance(argument, Input):
        yield from given_inputs(argument.arguments) if argument.call else [argument]


def weigh(results: list[Any]) -> Any:
    """The sum of the results, with weights that differ between neighbours and are never 0."""
    total = torch.zeros([], dtype=torch.float64)
    for i, y in enumerate(results):
        if y.requires_grad:
            weights = (torch.arange(1, y.numel() + 1) * 3 + i) % 7 - 2.5
            total = total + (y.double().flatten() * weights).sum()
    return total


def differentiate(function: Function, arguments: Any, varied: list[Input]) -> list[str]:
    """What follows a case's arrow; nothing if PyTorch has no gradient for all of `varied`."""
    leaves = {given: given.values.clone().requires_grad_() for given in varied}
    made = {given: leaf.clone() for given, leaf in leaves.items()}
    try:
        result = function(*[build(argument, made) for argument in arguments])
        if isinstance(result, str):
            return [
                spell(result),
                *(f"{g.name}={describe(torch.zeros_like(g.values), {})}" for g in varied),
            ]
        if not torch.is_tensor(result) and not isinstance(result, list | tuple):
            return []
        results = [result] if torch.is_tensor(result) else list(result)
        words = [spell(type(y.grad_fn).__name__ if y.grad_fn else "None") for y in results]
        weigh(results).backward()
    except (RuntimeError, IndexError, ValueError, TypeError, OverflowError):
        return []
    for given, leaf in leaves.items():
        gradient = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
        words.append(f"{given.name}={describe(gradient.contiguous(), {})}")
    return words


class GradientRecorder(Recorder):
    """Of a `borrowed` family, which was written for values, it leaves out the 16-bit cases."""

    def __init__(self, borrowed: bool) -> None:
        super().__init__("record_gradients.py")
        self.borrowed = borrowed
        super().tolerance(64, 1)

    def tolerance(self, epsilons: float, floor: float = 0) -> None:
        if not self.borrowed:
            super().tolerance(epsilons, floor)

    def text(self) -> str:
        """Without the inputs that no case uses."""
        used: set[str] = set()
        kept = []
        for line in reversed(self.lines):
            if not line.startswith("$") or line.split()[0] in used:
                used.update(re.findall(r"\$\d+", line))
                kept.append(line)
        return "\n".join(reversed(kept)) + "\n"

    def case(self, name: str, function: Function, *arguments: Any) -> None:
        """Records the gradient of each float input for which PyTorch has one."""
        floats = [g for g in dict.fromkeys(given_inputs(arguments)) if g.values.is_floating_point()]
        if self.borrowed and any(given.values.itemsize == 2 for given in floats):
            return
        varied = [given for given in floats if differentiate(function, arguments, [given])]
        outcome = differentiate(function, arguments, varied) if varied else []
        made = {given: given.values.clone().requires_grad_().clone() for given in varied}
        built = [build(argument, made) for argument in arguments] if outcome else []
        if not outcome or (name in DIFFERENT and DIFFERENT[name](*built)):
            return
        if (self.borrowed and name in RESPELT) or not is_named_alike(name, built):
            outcome = [word if word.startswith("$") else '""' for word in outcome]
        self.lines.append(" ".join([name, *map(spell, arguments), "->", *outcome]))
        self.case_count += 1
