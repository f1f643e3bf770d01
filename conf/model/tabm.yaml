tabm:
  _target_: sweeps_models.tabm.TabM
  space:
    width: choice(64, 128)
    depth: choice(1, 2, 3)
    k: 8  # 32 is worth it on a GPU
    bins: choice(0, 16)
    batch_size: 128
    dropout: interval(0.0, 0.3)
    lr: tag(log, interval(1e-3, 2e-2))
    weight_decay: tag(log, interval(1e-3, 1))
