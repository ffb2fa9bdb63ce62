"""An inference case in ONNX Runtime, at its fastest batch size."""

from functools import partial

import onnxruntime

import fnnet as fn
from fnnet.execution.threads import cores
from pipelines.benchmarks.cases import Case
from pipelines.benchmarks.timing import Work, fastest
from pipelines.inference.onnx_export import to_onnx


def prepare(case: Case) -> Work:
    """The model is fnnet's own export."""
    model, x, options = case.model(), fn.data.to_float(case.data().images), onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(to_onnx(model, model.init(fn.key(0), case.shape)[0], case.shape), options)

    def run(size: int) -> None:
        for first in range(0, len(x), size):
            session.run(None, {"images": x[first : first + size]})

    return fastest(partial(run, size) for size in {min(len(x), n) for n in (20, 100, 250)})
