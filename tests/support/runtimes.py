"""Running an ONNX file in onnxruntime or in OpenVINO, with the telemetry of both switched off."""

import os
import sys
from functools import cache
from importlib.util import find_spec

import onnx

from tests.support.services import need

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


def in_onnxruntime(path, feed):
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, feed)[0]


@cache
def _openvino():
    need(find_spec("openvino"), "OpenVINO")
    # Importing the converter reports to its makers. OpenVINO reads ONNX without it.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino.Core()


def in_openvino(path, feed):
    """Some processors would otherwise compute in 16 bits."""
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return _openvino().compile_model(path, "CPU", settings)(feed)[0]
