"""Fits the polynomials of backends/simd/isa/kernels/polynomials.h, and prints that file.

Each is the interpolant at Chebyshev's nodes, which is within a bit of the minimax polynomial.
Pass the output through clang-format.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 80


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    f32_terms: int  # 0 where that precision has no use for it
    f64_terms: int


def odd_rest(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    """P of function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(u: mp.mpf) -> mp.mpf:
    x = 1 / u - 2
    return mp.erfc(x) * mp.exp(x * x)


ODD = "(x) = x + x^3 P(x^2)"
FITS = [
    Fit(
        "expm1",
        "exp(x) = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        -0.3467,
        0.3468,
        6,
        11,
    ),
    Fit(
        "log", "2 atanh(x) = 2x + x^3 P(x^2)", lambda z: 2 * odd_rest(mp.atanh)(z), 0, 0.02945, 3, 7
    ),
    Fit(
        "long_log",
        "2 atanh(x) = 2x + 2x^3 / 3 + x^5 P(x^2)",
        lambda z: (2 * odd_rest(mp.atanh)(z) - mp.mpf(2) / 3) / z,
        0,
        0.02945,
        3,
        8,
    ),
    Fit("sin", "sin" + ODD, odd_rest(mp.sin), 0, 2.49, 5, 8),
    Fit("tan", "tan" + ODD, odd_rest(mp.tan), 0, 0.623, 7, 15),
    Fit("asin", "asin" + ODD, odd_rest(mp.asin), 0, 0.25, 5, 13),
    Fit("atan", "atan" + ODD, odd_rest(mp.atan), 0, 1, 9, 21),
    Fit("sinh", "sinh" + ODD, odd_rest(mp.sinh), 0, 1, 4, 7),
    Fit("tanh", "tanh" + ODD, odd_rest(mp.tanh), 0, 0.39, 5, 12),
    Fit("erf", "erf(x) = x + x P(x^2)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, 7, 12),
    Fit(
        "erfc",
        "erfc(x) = exp(-x^2) P(1 / (x + 2) - 1 / 4)",
        lambda u: scaled_erfc(u + 0.25),
        -0.125,
        0.0834,
        0,
        15,
    ),
]


def table(fit: Fit, count: int, is_f32: bool) -> str:
    terms = mp.chebyfit(fit.function, [fit.low, fit.high], count)
    texts = [f"{float(term):.9g}f" if is_f32 else repr(float(term)) for term in terms]
    return f"static const real {fit.name}_terms[] = {{{', '.join(texts)}}};"


def main() -> None:
    guard = "TENON_SIMD_ISA_KERNELS_POLYNOMIALS_H"
    print("/* The polynomials of functions.h, highest power first,", end=" ")
    print("from tools/peers/fit_functions.py.\n *")
    for fit in FITS:
        print(f" *     {fit.name:10}{fit.meaning}, with P on [{fit.low}, {fit.high}]")
    print(f" */\n#ifndef {guard}\n#define {guard}\n")
    print('#include "backends/simd/isa/kernels/vector.h"\n\n#if REAL_BYTES == 4')
    print("\n".join(table(fit, fit.f32_terms, True) for fit in FITS if fit.f32_terms))
    print("#else")
    print("\n".join(table(fit, fit.f64_terms, False) for fit in FITS))
    print("#endif\n\n#endif")


if __name__ == "__main__":
    main()
