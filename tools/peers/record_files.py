"""Writes small files with NumPy, PyTorch, safetensors and Pillow, and records what each reads back.

The files go to tests/formats/files/. The lines of the two records beside that folder are:
  files.txt     file|option|name|dtype|shape|digest, or file|option|!words of the error
  pictures.txt  file|flags|input's shape|dtype|shape|digest, for what torchvision makes of a picture
A digest is the 64-bit FNV-1a hash of the elements in row-major order.
"""

import argparse
import collections
import datetime
import io
import struct
import types
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torchvision import transforms

TESTS = Path(__file__).parents[2] / "tests/formats"
FILES = TESTS / "files"
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
lines: list[str] = []
generator = np.random.default_rng(1)


def listed(values: Sequence[int]) -> str:
    return ",".join(map(str, values)) or "-"


def summary(value: Any) -> str:
    """`dtype|shape|digest` of an array or a tensor."""
    if not isinstance(value, torch.Tensor):
        value = torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
    elements = value.detach().flatten().clone(memory_format=torch.contiguous_format)
    digest = 0xCBF29CE484222325
    for byte in elements.view(torch.uint8).tolist() if value.numel() else []:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{str(value.dtype).removeprefix('torch.')}|{listed(value.shape)}|{digest:016x}"


def expect(file: str, tensors: Mapping[str, Any], options: str = "") -> None:
    lines.extend(f"{file}|{options}|{name}|{summary(value)}" for name, value in tensors.items())


def expect_error(file: str, words: str) -> None:
    lines.append(f"{file}||!{words}")


def numbers(dtype: str, *shape: int) -> Any:
    values = generator.normal(0, 40, shape)
    return values > 0 if dtype == "?" else (abs(values) if "u" in dtype else values).astype(dtype)


def record_npy() -> None:
    arrays = {
        "matrix": numbers("f4", 2, 3),
        "scalar": np.array(2.5),
        "empty": numbers("i4", 0, 3),
        "bools": numbers("?", 5),
        "fortran": np.asfortranarray(numbers("f8", 2, 3, 4)),
        "big_endian": numbers(">f4", 2, 3),
        "big_endian_fortran": np.asfortranarray(numbers(">i2", 3, 2)),
    }
    for name, array in arrays.items():
        np.save(FILES / f"{name}.npy", array)
        expect(f"{name}.npy", {"": array})
    for version in (2, 3):
        with open(FILES / f"version_{version}.npy", "wb") as file:
            np.lib.format.write_array(file, arrays["matrix"], version=(version, 0))
        expect(f"version_{version}.npy", {"": arrays["matrix"]})
    refused = {
        "complex numbers": np.array([1j]),
        "pickled objects": np.array([{}]),
        "records": np.zeros(1, "i4,f4"),
    }
    for words, array in refused.items():
        np.save(FILES / f"{words.split()[-1]}.npy", array)
        expect_error(f"{words.split()[-1]}.npy", words)


def record_npz() -> None:
    codes = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()
    arrays = {np.dtype(code).name: numbers(code, 2, 2) for code in codes}
    np.savez(FILES / "dtypes.npz", **arrays)
    expect("dtypes.npz", arrays)
    arrays = {"layer/wéight": np.arange(600.0).reshape(20, 30) % 7, "none": numbers("f4", 0)}
    np.savez_compressed(FILES / "compressed.npz", **arrays)
    expect("compressed.npz", arrays)

    arrays = {"a": numbers("f4", 3), "b": numbers("i8", 2)}
    with mock.patch.multiple(zipfile, ZIP64_LIMIT=1, ZIP_FILECOUNT_LIMIT=1):
        np.savez(FILES / "zip64.npz", **arrays)
    expect("zip64.npz", arrays)
    np.savez(FILES / "labels.npz", labels=np.array(["cat", "dog"]), a=arrays["a"])
    expect_error(
        "labels.npz", "'labels' (skip_unsupported=1 leaves it out): the array holds strings"
    )
    expect("labels.npz", {"a": arrays["a"]}, "skip_unsupported=1")
    np.savez(FILES / "hostile_name.npz", **{"\x1b[2J\x9b0mname\n": arrays["a"], "b": arrays["b"]})


def torch_dtypes() -> dict[str, torch.Tensor]:
    names = (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
    )
    names += " float8_e4m3fn float8_e5m2"
    values = torch.tensor([[0, 1.5, 2], [3, 40, 100]])
    return {name: values.to(getattr(torch, name)) for name in names.split()}


def record_safetensors() -> None:
    tensors = torch_dtypes() | {"scalar": torch.tensor(3.0), 'é"\\': torch.zeros(0, 2)}
    safetensors.torch.save_file(tensors, FILES / "dtypes.safetensors", {"format": "pt"})
    with safetensors.safe_open(FILES / "dtypes.safetensors", "pt") as file:
        expect("dtypes.safetensors", {name: file.get_tensor(name) for name in file.offset_keys()})


def flattened(value: Any, path: str = "") -> dict[str, torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return {path: value}
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        value = vars(value)
    if isinstance(value, collections.deque):
        value = list(value)
    pairs = value.items() if isinstance(value, dict) else []
    found: dict[str, torch.Tensor] = {}
    for key, item in enumerate(value) if isinstance(value, list | tuple) else pairs:
        found |= flattened(item, f"{path}.{key}" if path else str(key))
    return found


class Printing:
    """Prints when it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return print, ("pickled code ran",)


def record_pytorch() -> None:
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimiser = torch.optim.SGD(model[0].parameters(), 0.1, momentum=0.9)
    model(torch.randn(4, 2)).square().sum().backward()
    optimiser.step()
    base = torch.arange(24.0).view(4, 6)
    noted = torch.ones(2)
    vars(noted)["note"] = "an attribute"
    checkpoint = {
        "epoch": 3,
        "model": model.state_dict(),
        "optimiser": optimiser.state_dict(),
        "views": [base, base.T, base[1:, ::2], base[2, 3], base[0].expand(2, 6), base[:0]],
        "more": (torch.nn.Parameter(torch.ones(2)), noted, collections.defaultdict(list, a=base)),
        "plain": [None, 2.5, -(2**70), b"bytes", {1}, np.float64(1), base.shape, base.dtype],
    }
    with_namespaces = {
        "a": base,
        "args": argparse.Namespace(rate=0.1, out=Path("runs"), mean=base[0]),
        "state": types.SimpleNamespace(
            began=datetime.datetime(2024, 3, 1), losses=collections.deque([base[1]], 5)
        ),
    }
    saved: dict[str, tuple[Any, dict[str, Any]]] = {
        "tensor.pt": (base, {}),
        "checkpoint.pt": (checkpoint, {}),
        "namespace.pt": (with_namespaces, {}),
        "dtypes.pt": (torch_dtypes(), {}),
        "protocol_5.pt": (checkpoint, {"pickle_protocol": 5}),
        "stream.pth": (checkpoint, {"_use_new_zipfile_serialization": False}),
    }
    for file, (value, options) in saved.items():
        torch.save(value, FILES / file, **options)
        expect(file, flattened(value))

    cycle: list[Any] = [base]
    cycle.append(cycle)
    refused = {
        "code.pt": (
            {"a": base, "b": Printing()},
            "__builtin__.print, and pickled code is never run",
        ),
        "module.pt": (model[0], "save only tensors or a state_dict()"),
        "objects.pt": ({"a": base, "b": argparse.Namespace(f=Printing())}, "never run"),
        "sparse.pt": ({"a": base, "b": torch.eye(2).to_sparse()}, "only dense"),
        "cycle.pt": (cycle, "contains itself"),
    }
    for file, (value, words) in refused.items():
        torch.save(value, FILES / file)
        expect_error(file, words)
        if isinstance(value, dict):
            expect(file, {"a": base}, "skip_unsupported=1")


def scene(height: int, width: int) -> Any:
    """RGBA with both gradients and hard edges, which compresses well."""
    y, x = np.mgrid[:height, :width]
    planes = [x * 255 // width, (x // 5 + y // 3) % 2 * 255, y * 7 % 256, 255 - x * y % 200]
    return np.stack(planes, -1).astype(np.uint8)


def png_by_hand(pixels: Any, interlaced: bool) -> bytes:
    """RGB of 16 bits or with interlacing, which Pillow reads but does not write."""
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    parts = (
        [pixels[a::b, c::d] for a, b, c, d in [*passes, (1, 2, 0, 1)]] if interlaced else [pixels]
    )
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part)
    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, 2, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def pixels_of(picture: Image.Image) -> Any:
    return np.asarray(picture).reshape(picture.height, picture.width, -1)


def record_picture(file: str, picture: Image.Image, mode: str, **options: Any) -> None:
    picture.save(FILES / file, **options)
    upright = ImageOps.exif_transpose(Image.open(FILES / file))
    expect(file, {"": pixels_of(upright.convert(mode))})
    if "exif" in options:
        expect(file, {"": pixels_of(Image.open(FILES / file))}, "rotate=0")
    elif mode != "I;16":
        for name, other in {"grey": "L", "rgb": "RGB", "rgba": "RGBA"}.items():
            expect(file, {"": pixels_of(upright.convert(other))}, f"mode={name}")


def record_pictures() -> None:
    rgba = Image.fromarray(scene(11, 18))
    rgb = rgba.convert("RGB")
    record_picture("rgba.png", rgba, "RGBA")
    record_picture("rgb.png", rgb, "RGB")
    record_picture("grey.png", rgb.convert("L"), "L")
    record_picture("grey_alpha.png", rgba.convert("LA"), "LA")
    record_picture("one_bit.png", rgb.convert("1"), "L")
    record_picture("palette.png", rgb.quantize(12), "RGB")
    record_picture("palette_alpha.png", rgb.quantize(12), "RGBA", transparency=3)
    record_picture("grey_16.png", Image.fromarray(numbers("u2", 4, 5) * 301), "I;16")
    record_picture("rgb.jpg", rgb, "RGB")
    record_picture("grey.jpg", rgb.convert("L"), "L")
    record_picture("progressive.jpg", rgb, "RGB", progressive=True, subsampling=0)
    record_picture("cmyk.jpg", Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "RGB")
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        exif.endian = "<>"[orientation % 2]
        record_picture(f"orientation_{orientation}.jpg", rgb, "RGB", exif=exif, optimize=True)
    record_picture("orientation_8.png", rgb, "RGB", exif=exif)

    deep = generator.integers(0, 65536, (3, 4, 3)).astype(">u2")
    (FILES / "rgb_16.png").write_bytes(png_by_hand(deep, False))
    expect("rgb_16.png", {"": deep})
    expect("rgb_16.png", {"": pixels_of(Image.open(FILES / "rgb_16.png"))}, "mode=rgb")
    interlaced = png_by_hand(np.asarray(rgb), True)
    (FILES / "interlaced.png").write_bytes(interlaced)
    expect("interlaced.png", {"": pixels_of(Image.open(io.BytesIO(interlaced)))})


def record_transparency_and_xmp() -> None:
    rgb = Image.fromarray(scene(11, 18)).convert("RGB")
    for name, picture, mode in (
        ("rgb", rgb, "RGBA"),
        ("grey", rgb.convert("L"), "LA"),
        ("one_bit", rgb.convert("1"), "LA"),
    ):
        record_picture(f"{name}_keyed.png", picture, mode, transparency=picture.getpixel((0, 0)))
    deep = np.array([[7, 263, 1792]], "u2")
    Image.fromarray(deep).save(FILES / "grey_16_keyed.png", transparency=7)
    expect("grey_16_keyed.png", {"": np.dstack([deep, np.where(deep == 7, 0, 65535)]).astype("u2")})

    attribute = '<rdf:Description tiff:Orientation="6"/>'
    element = "<rdf:Description><tiff:Orientation>5</tiff:Orientation></rdf:Description>"
    exif = Image.Exif()
    exif[0x0112] = 3
    profile = f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n"
    for name, key, text in (
        ("xmp", "XML:com.adobe.xmp", attribute),
        ("raw_profile", "Raw profile type exif", profile),
    ):
        chunks = PngImagePlugin.PngInfo()
        chunks.add_itxt(key, text, zip=True)
        record_picture(f"{name}.png", rgb, "RGB", pnginfo=chunks)
    record_picture("xmp.jpg", rgb, "RGB", xmp=element.encode(), optimize=True)
    record_picture("xmp_and_exif.jpg", rgb, "RGB", xmp=element.encode(), exif=exif, optimize=True)


def record_prepared() -> list[str]:
    sizes = {"wide.png": (75, 131), "tall.png": (301, 41), "thin.png": (700, 5)}
    for file, size in sizes.items():
        Image.fromarray(scene(*size)[..., :3]).save(FILES / file, optimize=True)
    resize, crop, to_float = transforms.Resize, transforms.CenterCrop, transforms.ToTensor()
    usual = [to_float, transforms.Normalize(*IMAGENET)]
    raw = transforms.PILToTensor()

    def last(x: torch.Tensor) -> torch.Tensor:
        return x.permute(1, 2, 0)

    recipes: list[tuple[str, tuple[int, ...], list[Callable[[Any], Any]]]] = [
        ("", (1, 3, 224, 224), [resize(256), crop(224), *usual]),
        ("", (-1, -1, -1, -1), [resize(256), crop(224), *usual]),
        ("", (-1, 14, 14, 3), [resize(16), crop(14), *usual, last]),
        ("", (3, 21, 21), [resize(24), crop(21), *usual, torch.Tensor.half]),
        ("", (1, 7, 7, 3), [resize(8), crop(7), raw, last]),
        ("", (-1, 1, 28, 28), [transforms.Grayscale(), resize(28), crop(28), to_float]),
        ("", (-1, 9, 9), [transforms.Grayscale(), resize(9), crop(9), to_float]),
        ("", (9, 9), [transforms.Grayscale(), resize(9), crop(9), raw, lambda x: x[0]]),
        ("", (1, 1, -1, -1), [transforms.Grayscale(), to_float]),
        ("", (2, 3, 7, 7), [resize(8), crop(7), *usual, lambda x: torch.stack([x, x])]),
        ("crop=none", (1, 3, 10, 20), [resize((10, 20)), *usual]),
        ("resize=20", (1, 3, -1, -1), [resize(20), *usual]),
        ("resize=none", (1, 3, 44, 80), [crop((44, 80)), *usual]),
        ("resize=13x17 crop=8x12", (1, 3, -1, -1), [resize((13, 17)), crop((8, 12)), *usual]),
        ("layout=nhwc", (1, 3, 3, 3), [resize(3), crop(3), *usual, last]),
        ("bgr=1", (1, 3, 7, 7), [resize(8), crop(7), *usual, lambda x: x.flip(0)]),
        (
            "mean=0.5 std=1/255,0.25,2",
            (1, 3, 7, 7),
            [resize(8), crop(7), to_float, transforms.Normalize(0.5, [1 / 255, 0.25, 2])],
        ),
    ]
    for name in ("bicubic", "lanczos", "box", "nearest"):
        for size in ((30, 4), (90, 150)):
            step = resize(size, transforms.InterpolationMode(name))
            recipes.append((f"crop=none interpolation={name}", (3, *size), [step, raw]))
    prepared = []
    for file in sizes:
        for flags, declared, steps in recipes:
            result = transforms.Compose(steps)(Image.open(FILES / file))
            result = result[None] if result.ndim < len(declared) else result
            prepared.append(f"{file}|{flags}|{listed(declared)}|{summary(result)}")
    return prepared


def main() -> None:
    FILES.mkdir(exist_ok=True)
    for record in (record_npy, record_npz, record_safetensors, record_pytorch, record_pictures):
        record()
    record_transparency_and_xmp()
    (TESTS / "files.txt").write_text("\n".join(lines) + "\n")
    (TESTS / "pictures.txt").write_text("\n".join(record_prepared()) + "\n")


if __name__ == "__main__":
    main()
