"""The views. Each turns a subject and a request's parameters into what the page draws."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from torch import Tensor

from netloupe.errors import UserError
from netloupe.explorer.subjects import RunSubject, Subject
from netloupe.nn import Recurrent
from netloupe.nn.printing import MATHML, equations
from netloupe.probe.tracing import Seen, trace
from netloupe.training.scoring import Encoded, confusions

Params = Mapping[str, Any]
MOST_MISTAKES = 24
MOST_NUMBERS = 16_000_000  # in one answer


def inside(subject: Subject, params: Params) -> dict[str, Any]:
    """For one input: every layer's feature maps, and every gate and state along a sequence."""
    inputs, facts = subject.specimen(params)
    try:
        seen = trace(subject.model, *inputs)
    except (RuntimeError, TypeError, ValueError) as error:
        shapes = ", ".join(
            str(tuple(x.shape)) if isinstance(x, Tensor) else type(x).__name__ for x in inputs
        )
        raise UserError(f"The model cannot run on an input of {shapes}: {error}") from error
    leaves = {name: call for name, call in seen.items() if not any(call.module.children())}
    maps = {
        name: call
        for name, call in leaves.items()
        if _is_maps(call.output) and facts.get("input", {}).get("words") is None
    }
    gates = {name: call for name, call in seen.items() if call.gates}
    numbers = sum(call.output[0].numel() for call in maps.values())
    numbers += sum(gate[:, 0].numel() for call in gates.values() for gate in call.gates.values())
    if numbers > MOST_NUMBERS:
        raise UserError(
            f"This input gives {numbers:,} values to draw, and the page takes {MOST_NUMBERS:,}. "
            "Use a smaller one, or netloupe.trace in Python."
        )
    return {
        **facts,
        "maps": [
            {"name": name, "type": type(call.module).__name__, "values": call.output[0]}
            for name, call in maps.items()
        ],
        "recurrent": [_recurrent(name, call) for name, call in gates.items()],
    }


def _is_maps(output: Any) -> bool:
    return isinstance(output, Tensor) and output.dim() == 4 and len(output) > 0


def _recurrent(name: str, call: Seen) -> dict[str, Any]:
    layer = call.module
    assert isinstance(layer, Recurrent)
    formulas = equations(layer.cell, MATHML)
    ranges = {"sigmoid": "gate", "softmax": "gate", "tanh": "unit"}
    return {
        "name": name,
        "cell": layer.cell.name,
        "directions": layer.directions,
        "gates": [
            {
                "name": gate,
                "formula": formulas[gate],
                "range": ranges.get(layer.cell.values[gate].op, "open"),
                "values": values[:, 0],
            }
            for gate, values in call.gates.items()
        ],
    }


def curves(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The losses, scores, gradient norms and learning rate through training."""
    return {**subject.run.history, "settings": subject.run.settings}


def mistakes(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The confusions, and the mistakes with the highest loss: of one pair, if one is given."""
    if not subject.examples:
        return {
            "confusions": subject.run.confusions,
            "n": subject.run.scores["n"],
            "note": subject.no_examples,
        }
    counts, wrong = _judged(subject)
    if "truth" in params:
        wrong = [w for w in wrong if (params["truth"], params.get("predicted")) in w["pairs"]]
    job, worst = subject.job, []
    for mistake in wrong[:MOST_MISTAKES]:
        value, truth, source, _ = subject.examples[mistake["example"]]
        answer = job.predict([value])[0]
        worst.append(
            {
                **mistake,
                "input": job.kind.show(value),
                "truth": job.task.tidy(truth),
                "source": source,
                "answer": answer,
            }
        )
    part = "validation" if subject.has_own_data else subject.part.name
    return {
        "confusions": counts,
        "n": len(subject.examples),
        "part": part,
        "wrong": len(wrong),
        "worst": worst,
    }


@lru_cache(maxsize=4)
def _judged(subject: RunSubject) -> tuple[list[list[Any]], list[dict[str, Any]]]:
    job, examples, task = subject.job, subject.examples, subject.job.task
    data = Encoded(job, examples)
    predictions: list[Any] = [None] * len(examples)
    wrong: list[dict[str, Any]] = []
    for indices, outputs in job.outputs(data.inputs):
        order, targets = indices.tolist(), data.targets[indices]
        answers = task.decode(job.kind, outputs, [examples[i].input for i in order])
        for row, (i, answer) in enumerate(zip(order, answers, strict=True)):
            truth, predictions[i] = examples[i].target, answer["prediction"]
            if task.tidy(truth) != predictions[i]:
                own = tuple(tensor[row, None] for tensor in targets)
                count = task.count(own)  # zero if training never saw the label
                loss = count * float(task.loss(outputs[row, None], own)) if count else 0
                wrong.append(
                    {"example": i, "loss": loss, "pairs": task.pairs(truth, predictions[i])}
                )
    wrong.sort(key=lambda mistake: (-mistake["loss"], mistake["example"]))
    return confusions(job, examples, predictions), wrong


VIEWS: dict[str, Callable[[Any, Params], dict[str, Any]]] = {
    "inside": inside,
    "curves": curves,
    "mistakes": mistakes,
}


def to_wire(value: Any) -> Any:
    """For `json.dumps`: a tensor as its shape and its float32 values in base64."""
    if not isinstance(value, Tensor):
        raise TypeError(f"A view returned a {type(value).__name__}.")
    array = value.detach().float().cpu().numpy().astype("<f4", order="C")
    return {"shape": list(array.shape), "float32": base64.b64encode(array.data).decode()}
