mlp:
  _target_: sweeps_models.mlp.MLP
  space:
    # Shapes are a few choices, so that trials can share a pack.
    width: choice(128, 256)
    depth: choice(1, 2, 3)
    bins: choice(0, 16)
    embedding: 8
    batch_size: 128
    dropout: interval(0.0, 0.4)
    optimizer: adamw  # or sgd, or choice(adamw, sgd)
    schedule: annealed
    lr: tag(log, interval(1e-3, 2e-2))
    weight_decay: tag(log, interval(1e-3, 1))
    momentum: interval(0.5, 0.99)
  when:
    momentum: {optimizer: sgd}
