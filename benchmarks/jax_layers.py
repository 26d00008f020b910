"""The six cells as JAX runs them best: inputs projected at once, then a jitted scan."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from torch import Tensor

from netloupe.nn import Recurrent

Tree = dict[str, Any]


def elman(p: Tree, x: Any, h: Any) -> tuple[Any, ...]:
    return (jnp.tanh(x + h @ p["U"]),)


def jordan(p: Tree, x: Any, y: Any) -> tuple[Any, ...]:
    return (jnp.tanh(jnp.tanh(x + y @ p["U"]) @ p["V"] + p["c"]),)


def lstm(p: Tree, x: Any, h: Any, c: Any) -> tuple[Any, ...]:
    i, f, g, o = jnp.split(x + h @ p["U"], 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
    return sigmoid(o) * jnp.tanh(c), c


def peephole(p: Tree, x: Any, h: Any, c: Any) -> tuple[Any, ...]:
    i, f, g, o = jnp.split(x + h @ p["U"], 4, axis=-1)
    c = sigmoid(f + p["pf"] * c) * c + sigmoid(i + p["pi"] * c) * jnp.tanh(g)
    return sigmoid(o + p["po"] * c) * jnp.tanh(c), c


def gru(p: Tree, x: Any, h: Any) -> tuple[Any, ...]:
    (xr, xz, xn), (hr, hz, hn) = jnp.split(x, 3, axis=-1), jnp.split(h @ p["U"], 3, axis=-1)
    z, n = sigmoid(xz + hz), jnp.tanh(xn + sigmoid(xr + hr) * (hn + p["c"]))
    return ((1 - z) * n + z * h,)


def gru_original(p: Tree, x: Any, h: Any) -> tuple[Any, ...]:
    (xr, xz, xn), (hr, hz) = jnp.split(x, 3, axis=-1), jnp.split(h @ p["U"], 2, axis=-1)
    z, n = sigmoid(xz + hz), jnp.tanh(xn + (sigmoid(xr + hr) * h) @ p["V"])
    return ((1 - z) * h + z * n,)


# The step, its states, the blocks of W and of U, and its other parameters
CELLS = {
    "elman": (elman, 1, 1, 1, []),
    "jordan": (jordan, 1, 1, 1, ["V", "c"]),
    "lstm": (lstm, 2, 4, 4, []),
    "peephole": (peephole, 2, 4, 4, ["pi", "pf", "po"]),
    "gru": (gru, 1, 3, 3, ["c"]),
    "gru_original": (gru_original, 1, 3, 2, ["V"]),
}


def run(
    layer: Recurrent, x: Tensor, lengths: Tensor | None, training: bool
) -> Callable[[], object]:
    step, states, w_blocks, u_blocks, others = CELLS[layer.cell.name]
    (steps, batch, inputs), hidden = x.shape, layer.hidden_size
    shapes = {
        "W": (inputs, w_blocks * hidden),
        "b": (w_blocks * hidden,),
        "U": (hidden, u_blocks * hidden),
    }
    shapes |= {name: (hidden,) * (2 if name == "V" else 1) for name in others}
    rng = np.random.default_rng(0)
    weights = {
        n: jnp.asarray(rng.uniform(-1, 1, s) / hidden**0.5, jnp.float32) for n, s in shapes.items()
    }
    valid = None
    if lengths is not None:
        steps = int(lengths.max())
        valid = jnp.asarray(np.arange(steps)[:, None, None] < lengths.numpy()[:, None])

    def forward(p: Tree, x: Any, valid: Any) -> Any:
        def body(old: Any, now: Any) -> Any:
            projected, mask = now
            new = step(p, projected, *old)
            if mask is None:
                return new, new[0]
            kept = tuple(jnp.where(mask, *pair) for pair in zip(new, old, strict=True))
            return kept, new[0] * mask

        start = (jnp.zeros((batch, hidden)),) * states
        return jax.lax.scan(body, start, (x @ p["W"] + p["b"], valid))[1]

    gradients = jax.grad(lambda *arguments: forward(*arguments).sum(), argnums=(0, 1))
    jitted, data = (
        jax.jit(gradients if training else forward),
        jnp.asarray(x[:steps].detach().numpy()),
    )
    return lambda: jax.block_until_ready(jitted(weights, data, valid))
