"""The networks of plain.py in Keras on JAX: `on_jax.py JOB FOLDER` prints a test score."""

import os

import numpy as np
from common import EPOCHS, HORIZON, main


def train(job, x, y, test):
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    from keras import layers, ops

    keras.utils.set_random_seed(0)
    h = given = keras.Input(x.shape[1:] if x.ndim > 2 else (None,), dtype=str(x.dtype))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    if job == "images":
        for filters, pools in ((32, True), (64, False), (64, True), (128, True)):
            h = layers.Conv2D(filters, 3, padding="same", use_bias=False)(h)
            h = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(h))
            h = layers.MaxPool2D()(h) if pools else h
        h = layers.Dense(int(y.max()) + 1)(layers.Dropout(0.2)(layers.Flatten()(h)))
    elif job == "forecasting":
        level, loss, (window, columns) = ops.mean(h, 1, keepdims=True), "mae", x.shape[1:]
        patches = ops.reshape(ops.swapaxes(h - level, 1, 2), (-1, window // 24, 24))
        h = layers.Dense(HORIZON)(layers.GRU(256)(patches))
        h = ops.swapaxes(ops.reshape(h, (-1, columns, HORIZON)), 1, 2) + level
    else:
        h = layers.Dropout(0.4)(layers.Embedding(int(x.max()) + 1, 128, mask_zero=True)(h))
        h = layers.Bidirectional(layers.LSTM(128 if y.ndim == 2 else 64, return_sequences=True))(h)
        h = h if y.ndim == 2 else ops.max(ops.where(given[..., None] > 0, h, -1.0), 1)
        h = layers.Dense(int(y.max()) + 1)(layers.Dropout(0.4)(h))
        x = np.where(np.random.default_rng(0).random(x.shape) < 0.02 * (x > 0), 1, x)
    size, rate = {
        "images": (128, 5e-3),
        "sentiment": (32, 2e-3),
        "tagging": (32, 1e-2),
        "forecasting": (64, 1e-3),
    }[job]
    steps = EPOCHS[job] * -(-len(x) // size)
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 25, 0.7 * steps, warmup_target=rate, warmup_steps=0.3 * steps
    )
    model = keras.Model(given, h)
    model.compile(keras.optimizers.AdamW(schedule), loss)
    model.fit(x, y, size, EPOCHS[job], verbose=0)
    return model.predict(test, 128, verbose=0)


if __name__ == "__main__":
    main(train)
