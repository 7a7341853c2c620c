"""Canela as the engine of the real PaddleX. test_paddleocr.py runs this."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pages
import psutil
import pytest
from paddle.static import InputSpec
from paddleocr import PaddleOCR
from paddlex import create_predictor
from paddlex.inference.models.engines.paddle import PaddleStaticEngine
from paddlex.inference.models.runners import PaddleStaticRunner
from paddlex.utils import logging

import canela
from bench import random_weights
from canela._paddlex import engine

canela.register_paddlex()
IMAGE = InputSpec([None, 3, None, None], name="x")
POOL_CAP = 256 << 20


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(logging, "warning", lambda text, *values: logged.append(text % values))
    return logged


def save(function, folder, *specs):
    class Net(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.factor = self.create_parameter([1], attr=paddle.nn.initializer.Constant(2))

        def forward(self, inputs):
            return function(inputs[0] * self.factor, *inputs[1:])

    paddle.jit.save(Net(), str(folder / "inference"), input_spec=[list(specs)])
    return pages.describe(folder, pages.DETECTOR, pages.DETECTION)


def runner_for(folder, device="cpu", **config):
    config = {"run_mode": "paddle", **config}
    predictor = create_predictor(
        pages.DETECTOR, model_dir=str(folder), device=device, engine_config=config
    )
    return predictor.runner


def test_inputs_and_outputs_are_in_paddles_order(tmp_path, monkeypatch):
    specs = [InputSpec([None], name=name) for name in ("scale", "image", "shape")]
    save(lambda a, b, c: (a - b, b * c, c / a), tmp_path, *specs)
    x = list(np.arange(1, 13, dtype="float32").reshape(4, 3).T)
    ours = runner_for(tmp_path)
    assert isinstance(ours, engine.CanelaRunner)
    monkeypatch.delattr(PaddleStaticEngine, "build_runner")
    np.testing.assert_allclose(ours(x=x), runner_for(tmp_path)(x=x), rtol=1e-6)
    assert all(y.flags.writeable for y in ours(x=x))
    with pytest.raises(ValueError, match="takes 3 inputs, but got 2"):
        ours(x=x[:2])


def test_the_thread_setting_is_the_models_limit(tmp_path, monkeypatch):
    limits = []

    def load(path, max_threads):
        limits.append(max_threads)
        return canela.load(path, max_threads=max_threads)

    monkeypatch.setattr(engine, "load", load)
    save(paddle.tanh, tmp_path, IMAGE)
    runner_for(tmp_path)
    monkeypatch.setenv("PADDLE_PDX_CPU_NUM_THREADS", "3")
    runner_for(tmp_path)
    runner_for(tmp_path, cpu_threads=1)
    assert limits == [0, 3, 1]


def test_a_model_with_an_op_that_canela_lacks_is_left_to_paddle(tmp_path, warnings):
    runner = runner_for(save(paddle.linalg.cholesky, tmp_path, InputSpec([2, 2], name="x")))
    assert isinstance(runner, PaddleStaticRunner)
    np.testing.assert_allclose(runner(x=[2 * np.eye(2, dtype="float32")])[0], 2 * np.eye(2))
    [warning] = warnings
    assert f"leaves {pages.DETECTOR} to Paddle" in warning and "cholesky" in warning


def test_a_call_that_canela_refuses_is_left_to_paddle(tmp_path, warnings):
    runner = runner_for(save(paddle.abs, tmp_path, InputSpec([None, 3], name="x")))
    for shape in [2, 3], [2, 3, 1], [6], [2, 5]:
        x = -np.ones(shape, "float32")
        np.testing.assert_array_equal(runner(x=[x])[0], -2 * x)
    assert len(warnings) == 1


def test_a_model_for_another_device_is_left_to_paddle(tmp_path, warnings):
    assert isinstance(runner_for(save(paddle.abs, tmp_path, IMAGE), "gpu"), PaddleStaticRunner)
    assert "only on the CPU" in warnings[0]


WITHOUT_PADDLE = """
import sys
sys.modules["paddle"] = None
import canela, numpy, paddleocr
canela.register_paddlex()
name, runs, lacks = sys.argv[1:]
page = numpy.zeros([64, 64, 3], "uint8")
page[20:40, 10:50] = 255
[found] = paddleocr.TextDetection(model_name=name, model_dir=runs).predict(page)
assert len(found["dt_polys"]) == 1
paddleocr.TextDetection(model_name=name, model_dir=lacks)
"""


def test_paddle_is_needed_only_for_what_canela_lacks(tmp_path):
    runs = save(lambda x: paddle.sigmoid(x[:, :1]), tmp_path / "runs", IMAGE)
    lacks = save(paddle.linalg.cholesky, tmp_path / "lacks", InputSpec([2, 2], name="x"))
    command = [sys.executable, "-c", WITHOUT_PADDLE, pages.DETECTOR, runs, lacks]
    last_line = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "Paddle is not installed" in last_line and "cholesky" in last_line


@pytest.fixture(scope="module")
def make_ocr(tmp_path_factory):
    """PP-OCR's trained detector, and its recognizer with random weights."""
    if not os.environ.get("CANELA_TEST_MODELS"):
        pytest.skip("CANELA_TEST_MODELS names no folder of PP-OCR models")
    models, work = Path(os.environ["CANELA_TEST_MODELS"]), tmp_path_factory.mktemp("ocr")

    def prepare(source, name, steps):
        program = random_weights.complete(models / source, work / source)
        return str(pages.copy_and_describe(program, work / name, name, steps))

    options = {
        "text_detection_model_name": pages.DETECTOR,
        "text_detection_model_dir": prepare("ppocr_v3_det", pages.DETECTOR, pages.DETECTION),
        "text_recognition_model_name": pages.RECOGNIZER,
        "text_recognition_model_dir": prepare(
            "ppocr_v5_mobile_rec_pir", pages.RECOGNIZER, pages.RECOGNITION
        ),
        "use_doc_orientation_classify": False,
        "use_doc_unwarping": False,
        "use_textline_orientation": False,
        "enable_mkldnn": False,
        "cpu_threads": 1,
    }
    return lambda: PaddleOCR(**options)


def test_a_page_reads_as_in_paddle(make_ocr, monkeypatch, warnings):
    page = pages.render(800, 480)
    [ours] = make_ocr().predict(page)
    assert not warnings
    monkeypatch.delattr(PaddleStaticEngine, "build_runner")
    [theirs] = make_ocr().predict(page)
    assert len(theirs["rec_texts"]) == len(pages.LINES) == len(set(theirs["rec_texts"]))
    np.testing.assert_array_equal(ours["dt_polys"], theirs["dt_polys"])
    assert ours["rec_texts"] == theirs["rec_texts"]
    np.testing.assert_allclose(ours["rec_scores"], theirs["rec_scores"], rtol=1e-4)


def test_a_huge_page_leaves_no_more_than_the_pools_cap(make_ocr, warnings):
    ocr, process = make_ocr(), psutil.Process()
    ocr.predict(pages.render(800, 480))
    canela.trim_memory()
    before = process.memory_info().rss
    assert len(ocr.predict(pages.render(4000, 4000))[0]["dt_polys"]) >= len(pages.LINES)
    assert process.memory_info().rss - before < POOL_CAP
    assert not warnings
