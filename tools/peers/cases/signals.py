"""Fourier transforms, windows and mel filters. tenon promises no layout, so results are copied."""

from typing import Any

import torch
from dtypes import DTYPES
from torch import fft
from transformers.audio_utils import mel_filter_bank

from cases.recorder import Function, Recorder


def as_pairs(result: Any) -> Any:
    real = torch.view_as_real(result.resolve_conj()) if result.is_complex() else result
    return real.clone(memory_format=torch.contiguous_format)


def as_complex(x: Any) -> Any:
    return torch.view_as_complex(x.contiguous())


def transform(name: str) -> Function:
    """0 and [] stand for None."""

    def call(x: Any, n: Any, dim: Any, norm: str | None) -> Any:
        signal = x if name.startswith("rfft") else as_complex(x)
        return as_pairs(getattr(fft, name)(signal, n or None, None if dim == [] else dim, norm))

    return call


def stft(x: Any, n_fft: int, hop: int, length: int, *rest: Any) -> Any:
    return as_pairs(torch.stft(x, n_fft, hop or None, length or None, *rest, return_complex=True))


def istft(x: Any, n_fft: int, hop: int, length: int, *rest: Any) -> Any:
    signal = torch.istft(
        as_complex(x), n_fft, hop or None, length or None, *rest[:-1], rest[-1] or None
    )
    return as_pairs(signal)


def mel_filters(bins: int, low: float, high: float, count: int, *rest: Any) -> Any:
    """The Transformers library has torchaudio's formula."""
    return torch.tensor(mel_filter_bank(bins, count, low, high, *rest), dtype=torch.float32)


def with_dtype(function: Function) -> Function:
    return lambda *arguments: function(*arguments[:-1], dtype=arguments[-1])


def record_transforms(r: Recorder) -> None:
    pairs, reals = r.random([3, 4, 2]), r.random([3, 6])
    for name in ("fft", "ifft", "rfft", "irfft"):
        call, x = transform(name), reals if name == "rfft" else pairs
        r.cases(name, call, [x], [0, 3, 10], [-1], [None])
        r.cases(name, call, [x], [0], [0, 2], ["ortho"])
        r.cases(name, call, [x], [1, -2], [1], ["forward", "both"])
        lone = r.random([7] if name == "rfft" else [7, 2], "f64")
        r.cases(name, call, [lone], [0, 67], [0], ["backward"])
        call = transform(name + "n")
        r.cases(name + "n", call, [x], [[], [2, 5]], [[], [1, 0], [0, 0]], ["ortho"])
    r.case("rfft", transform("rfft"), r.random([4], "i32"), 0, 0, None)
    r.case("rfft", transform("rfft"), r.random([2, 0]), 0, 1, None)
    r.case("fft", transform("fft"), reals, 0, 0, None)

    signals, window = r.random([2, 13]), r.tensor([0.25, 0.75, 1, 0.5, 0.5, 0.25])
    both = [False, True]
    r.cases("stft", stft, [signals], [6], [4], [0], [window], both, ["reflect"], both, [True])
    one = r.random([12], "f64")
    r.cases("stft", stft, [one], [9], [0, 5], [6], [None], [True], ["constant"], [False], both)
    r.cases(
        "stft", stft, [signals], [4, 20], [2], [6], [window], [False], ["reflect"], [False], [True]
    )
    spectra = r.random([2, 4, 3, 2])
    r.cases("istft", istft, [spectra], [6], [2, 4], [0], [window], both, [False], [True], [0])
    r.cases("istft", istft, [spectra], [7], [3], [6], [window], [True], both, [True], [5, 12])
    r.cases("istft", istft, [spectra], [4, 6], [0], [0], [None], [True], [False], [False], [0])
    gapped = r.tensor([0, 1, 1, 1, 1, 1])
    r.case("istft", istft, spectra, 6, 2, 0, gapped, False, False, True, 0)


def record(r: Recorder) -> None:
    r.tolerance(64, 1)
    record_transforms(r)
    z, other, x, y = r.random([2, 3, 2]), r.random([3, 2]), r.random([2, 1]), r.random([3])
    r.case("complex", lambda a, b: as_pairs(torch.complex(a, b)), x, y)
    r.case("polar", lambda a, b: as_pairs(torch.polar(a, b)), r.tensor([[1], [2.5]]), y)
    r.cases("complex_mul", lambda a, b: as_pairs(as_complex(a) * as_complex(b)), [z], [other, y])
    for name, function in [
        ("complex_abs", torch.abs),
        ("angle", torch.angle),
        ("conj", torch.conj),
    ]:
        r.cases(name, lambda a, f=function: as_pairs(f(as_complex(a))), [z, y])

    f32, f64 = DTYPES["f32"], DTYPES["f64"]
    r.cases("kaiser_window", with_dtype(torch.kaiser_window), [7], [False, True], [0, 12], [f64])
    r.tolerance(4, 1)
    for name in ("hann_window", "hamming_window", "blackman_window", "bartlett_window"):
        call = with_dtype(getattr(torch, name))
        r.cases(name, call, [1, 6], [False, True], [f32])
        r.cases(name, call, [0, 5, -1], [False], [f64])
    for name in ("fftfreq", "rfftfreq"):
        r.cases(name, with_dtype(getattr(fft, name)), [4, 5], [0.25], [f32])
    scales, norms = ["htk", "slaney", "bark"], [None, "slaney"]
    r.tolerance(4, 1e-3)
    r.cases("melscale_fbanks", mel_filters, [17], [20.0], [7600.0], [4], [16000], norms, scales)
