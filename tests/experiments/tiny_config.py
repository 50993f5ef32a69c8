"""Small, with one phase, and yet with every term that looks across the batch."""

from fairjax.experiments import searches, training


def get_config():
    config = training.default_config("reversed_digits", k=3)
    config.update(seed=3, steps=20, log_every=3, batch_size=32, width=16, image_size=8)
    config.update(warmup_fraction=0.0, neighbor_fraction=0.0, learning_rate=1e-3)
    config.data.max_rows = 400
    return searches.with_sweep(config, grid={"sinkhorn_weight": (0.5, 4.0), "seed": (3, 4)})
