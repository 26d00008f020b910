import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import netloupe
from netloupe import UserError
from netloupe import nn as words
from netloupe.nn import Recurrent, cell, cells, linear, weight
from netloupe.nn.graph.equations import OPERATIONS, apply
from netloupe.runs import export
from netloupe.runs.graphs import Graph


def test_every_job_exports(stored_run, tmp_path):
    """Against inputs from the kind itself, besides the random ones that `export` tries."""
    job, files = stored_run.job, stored_run.export(tmp_path / "model.onnx")
    assert [f.name for f in files[1:]] == ["model.step.onnx"] * (job.task.name == "translate")
    for file in files:
        onnx.checker.check_model(file)
        assert b"site-packages" not in file.read_bytes()
    session = onnxruntime.InferenceSession(files[0])
    metadata = session.get_modelmeta().custom_metadata_map
    record = json.loads((stored_run.path / "run.json").read_text())
    for key in ("input", "target", "settings"):  # a field that came later has its default
        assert json.loads(metadata[key]).items() >= record[key].items()
    assert session.get_inputs()[0].shape[0] == "batch"
    inputs = stored_run.encode([job.kind.dummy_input()])
    feed = {
        i.name: np.zeros([1 if n == "batch" else n for n in i.shape], "f")
        for i in session.get_inputs()[len(inputs) :]
    }
    feed |= {name: x.numpy() for name, x in zip(job.kind.tensors, inputs, strict=True)}
    with torch.no_grad():
        expected = job.model.encode(*inputs)["summary"] if files[1:] else job.model(*inputs)
    (found,) = session.run(["memory_summary" if files[1:] else "scores"], feed)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@cell
def everything(x, h, c):
    """Each operation that a cell can hold."""
    a, b = words.sigmoid(linear("a", h, x)) + 0.5, linear("b", c, words.tanh(x)) * weight("w")
    total = apply("if_at_most", a, b, a, b)
    for name, (count, _) in OPERATIONS.items():
        operands = (a,) if name in ("log", "sqrt") else (3 * b, a)[:count]
        total = total + apply(name, *operands) if count < 3 else total
    return {"h": words.tanh(0.1 * total), "c": 0.5 * c + 0.1 * b}


def test_every_cell_exports_with_a_native_operator_if_there_is_one():
    kinds = [*cells.BY_NAME.values(), everything]
    layers = nn.ModuleList(
        Recurrent(
            c, 3, 4, 1 + (c is cells.gru), batch_first=True, bidirectional=c is not everything
        )
        for c in kinds
    )
    graph = Graph(
        "",
        lambda layers, x, lengths: [layer(x, lengths=lengths) for layer in layers],
        {"x": {0: "batch", 1: "time"}, "lengths": {0: "batch"}},
        [f"{c.name}_{name}" for c in kinds for name in ("output", *c.states)],
        lambda rows, steps: (torch.randn(rows, steps, 3), torch.randint(steps + 1, (rows,))),
    )
    with torch.no_grad():
        content, (x, lengths) = export.converted(layers.eval(), graph, {}), graph.draw(6, 11)
        expected = torch.utils._pytree.tree_leaves(graph.run(layers, x, lengths))
    found = onnxruntime.InferenceSession(content).run(
        None, {"x": x.numpy(), "lengths": lengths.numpy()}
    )
    torch.testing.assert_close(list(map(torch.from_numpy, found)), expected, atol=1e-4, rtol=1e-4)
    used = [node.op_type for node in onnx.load_from_string(content).graph.node]
    assert [used.count(name) for name in ("RNN", "LSTM", "GRU", "Scan")] == [1, 2, 3, 3]


def test_nothing_is_overwritten_and_a_wrong_graph_is_not_written(image_run, tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        image_run.export(tmp_path / "mine.onnx")
    run = netloupe.load(image_run.path)
    run.model.register_forward_hook(lambda _, x, y: y + torch.compiler.is_exporting())
    with pytest.raises(UserError, match="Nothing was written"):
        run.export(tmp_path / "new.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
