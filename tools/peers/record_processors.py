"""Records what transformers' image processors and timm's transforms make of two small pictures.

Run it after record_files.py. The lines of tests/formats/processors.txt are
  configuration's name|its JSON|picture|input's shape|dtype|shape|digest
It also writes tests/formats/files/denoted.onnx, a model that describes its picture in ONNX's terms.
"""

import json
from typing import Any

import onnx
import timm.data
import transformers
from PIL import Image
from record_files import FILES, IMAGENET, TESTS, listed, summary

NORMALISED = {"image_mean": IMAGENET[0], "image_std": IMAGENET[1]}

# The class, whether the file names it, and the rest of the file.
PROCESSORS: list[tuple[str, bool, dict[str, Any]]] = [
    ("ViT", False, {"size": 12, "do_normalize": True, "image_mean": 0.5, "image_std": 0.25}),
    ("ViT", True, {"size": {"height": 9, "width": 14}, "resample": 1}),
    ("ViT", True, {"size": 8, "do_rescale": False, "do_normalize": False}),
    ("ViT", True, {"do_resize": False}),
    ("ConvNext", True, {"size": 20, "crop_pct": 0.875, "resample": 3, **NORMALISED}),
    ("ConvNext", True, {"size": {"shortest_edge": 384}}),
    ("Bit", True, {"size": {"shortest_edge": 17}, "crop_size": {"height": 14, "width": 10}}),
    ("CLIP", True, {"size": 13, "crop_size": 13, "do_convert_rgb": True}),
    ("DeiT", True, {"size": 16, "crop_size": 13, **NORMALISED}),
    ("Beit", True, {"size": 16, "do_center_crop": False}),
    ("Siglip", True, {"size": {"height": 8, "width": 8}}),
    ("Blip", True, {"size": 8}),
    ("Segformer", True, {"size": 8}),
    ("MobileNetV1", True, {"size": 16, "crop_size": 14}),
    ("MobileNetV2", True, {"size": 10, "crop_size": 13}),
    ("MobileViT", True, {"size": 18, "crop_size": 16}),
    ("Levit", True, {"size": 14, "crop_size": 14}),
    ("Detr", True, {"size": {"shortest_edge": 20, "longest_edge": 41}}),
]
TIMM = {"input_size": [3, 19, 19], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}
TIMM_CROPS = [
    {"crop_pct": 0.95, "interpolation": "bicubic", "crop_mode": "center"},
    {"crop_pct": 0.8, "interpolation": "bilinear", "crop_mode": "squash"},
]


def line(name: str, config: dict[str, Any], picture: str, result: Any) -> str:
    return f"{name}|{json.dumps(config)}|{picture}|{listed((1, 3, -1, -1))}|{summary(result)}\n"


def record(picture: str) -> list[str]:
    image = Image.open(FILES / picture)
    lines = []
    for family, is_named, options in PROCESSORS:
        name = f"{family}ImageProcessor"
        result = getattr(transformers, name)(**options)(image, return_tensors="pt").pixel_values
        config = options | {"image_processor_type": name} if is_named else options
        lines.append(line("preprocessor_config.json", config, picture, result.float()))
    for crop in TIMM_CROPS:
        settings = timm.data.resolve_data_config(pretrained_cfg=TIMM | crop)
        result = timm.data.create_transform(**settings)(image)[None]
        lines.append(line("config.json", {"pretrained_cfg": TIMM | crop}, picture, result))
    return lines


def write_denoted_model() -> None:
    """Its shape alone would pass for channels first, and its picture is not the first input."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        denoted (float[1] gain, float[1, 3, 3, 3] x) => (float[1, 3, 3, 3] y) { y = Identity(x) }"""
    )
    picture = model.graph.input[1].type
    picture.denotation = "IMAGE"
    denotations = ("DATA_BATCH", "DATA_FEATURE", "DATA_FEATURE", "DATA_CHANNEL")
    for dim, denotation in zip(picture.tensor_type.shape.dim, denotations, strict=True):
        dim.denotation = denotation
    onnx.helper.set_model_props(
        model, {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    )
    onnx.save(model, FILES / "denoted.onnx")


def main() -> None:
    (TESTS / "processors.txt").write_text("".join(record("wide.png") + record("tall.png")))
    write_denoted_model()


if __name__ == "__main__":
    main()
