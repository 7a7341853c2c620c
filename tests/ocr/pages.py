"""A rendered page, and model folders as PaddleX wants them."""

import shutil

import numpy as np
import yaml
from PIL import Image, ImageDraw, ImageFont

LINES = [
    "Invoice 2041, due on 14 March",
    "Twelve boxes of cinnamon",
    "The quick brown fox jumps over the lazy dog",
    "Total: 1,380.50",
    "Thank you",
]
DETECTOR, RECOGNIZER = "PP-OCRv3_mobile_det", "PP-OCRv5_mobile_rec"
RECOGNIZER_CLASSES = 18385
READ = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
DETECTION = {
    "PreProcess": {
        "transform_ops": [
            READ,
            {"DetResizeForTest": None},
            {"NormalizeImage": {"order": "hwc"}},
            {"ToCHWImage": None},
        ]
    },
    "PostProcess": {"name": "DBPostProcess"},
}
RECOGNITION = {
    "PreProcess": {"transform_ops": [READ, {"RecResizeImg": {"image_shape": [3, 48, 320]}}]},
    "PostProcess": {
        "name": "CTCLabelDecode",
        # The blank and the space are the other two.
        "character_dict": [chr(0x4E00 + i) for i in range(RECOGNIZER_CLASSES - 2)],
    },
}


def render(width, height):
    image = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(LINES):
        font = ImageFont.load_default(22 + 2 * row)
        draw.text((30 + 10 * row, (row + 0.5) * height / (len(LINES) + 1)), line, "black", font)
    return np.array(image)


def describe(folder, name, steps):
    config = {"Global": {"model_name": name}, **steps}
    (folder / "inference.yml").write_text(yaml.safe_dump(config))
    return folder


def copy_and_describe(program_file, folder, name, steps):
    return describe(shutil.copytree(program_file.parent, folder), name, steps)
