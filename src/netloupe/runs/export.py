"""A run as ONNX files, each checked in onnxruntime before any is written. See docs/export.md."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from netloupe.errors import UserError, extra
from netloupe.nn import convert
from netloupe.nn.backends.onnx import OPSET, OnnxRewriter
from netloupe.outputs import replacing
from netloupe.recipes.pipeline import Pipeline
from netloupe.runs.graphs import Graph, Traced, graphs_of
from netloupe.storage import saved
from netloupe.tasks.task import Decides

TRACED, CHECKED = (3, 37), ((1, 1), (2, 5), (5, 50))  # rows and steps
TOLERANCE = 2e-3  # of a value, or of 1 if that is more


@torch.no_grad()
def export(pipeline: Pipeline, settings: Mapping[str, Any], path: Path) -> list[Path]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime reports to its makers
    for module in ("onnx", "onnxscript", "onnxruntime"):
        extra(module, "onnx")
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path} must end in .onnx.")
    facts = {
        "settings": settings,
        "input": saved(pipeline.modality),
        "target": saved(pipeline.task),
    }
    if isinstance(pipeline.task, Decides):
        facts["calibration"] = {
            k: v.tolist() for k, v in pipeline.model.named_buffers(recurse=False)
        }
    metadata = {
        "task": pipeline.task.name,
        "kind": pipeline.modality.name,
        "netloupe": version("netloupe"),
    }
    metadata |= {key: json.dumps(value) for key, value in facts.items()}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        graphs = {path.with_stem(path.stem + graph.suffix): graph for graph in graphs_of(pipeline)}
        for file in graphs:
            if file.exists():
                raise UserError(f"{file} already exists. Choose another name, or delete it first.")
        contents = [converted(pipeline.model, graph, metadata) for graph in graphs.values()]
    with ExitStack() as undo:  # a translator's two files are of use only together
        for file, content in zip(graphs, contents, strict=True):
            with replacing(file, overwrite=False) as stream:
                stream.write(content)
            undo.callback(file.resolve().unlink)
        undo.pop_all()
    return list(graphs)


def converted(model: nn.Module, graph: Graph, metadata: Mapping[str, str]) -> bytes:
    import onnx

    traced = Traced(convert(copy.deepcopy(model)), graph).eval()
    rewriter = OnnxRewriter(traced)
    with _hushed():
        try:
            program = torch.onnx.export(
                traced, tuple(tensor.contiguous() for tensor in graph.draw(*TRACED)),
                input_names=list(graph.inputs), output_names=graph.outputs, opset_version=OPSET,
                dynamic_shapes=(tuple(graph.inputs.values()),), verbose=False,
            )  # fmt: skip
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(f"PyTorch cannot write this network as ONNX: {reason}") from error
    assert program is not None
    proto = program.model_proto
    rewriter.finish(proto)
    for node in proto.graph.node:  # the exporter notes where this machine keeps each source file
        node.ClearField("metadata_props")
    onnx.helper.set_model_props(proto, dict(metadata))
    content: bytes = proto.SerializeToString()
    _check(content, Traced(model, graph))
    return content


@contextmanager
def _hushed() -> Iterator[None]:
    """The exporter's remarks are for its own developers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _check(content: bytes, traced: Traced) -> None:
    import onnxruntime

    options, graph = onnxruntime.SessionOptions(), traced.graph
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    for rows, steps in CHECKED:
        inputs = graph.draw(rows, steps)
        feed = {name: x.contiguous().numpy() for name, x in zip(graph.inputs, inputs, strict=True)}
        for name, ours, theirs in zip(
            graph.outputs, traced(*inputs), session.run(None, feed), strict=True
        ):
            if ours.shape != theirs.shape or not np.allclose(theirs, ours, TOLERANCE, TOLERANCE):
                raise UserError(
                    f"Nothing was written, as onnxruntime's {name} differ from the run's on "
                    f"{rows} random inputs of {steps} steps."
                )
