# Run: sweeps run data=digits model=cnn 'data.shape=[8,8]'
cnn:
  _target_: sweeps_models.cnn.CNN
  space:
    channels: choice(16, 32)
    depth: 2
    width: 64
    batch_size: 64
    shift: choice(0.0, 0.07)
    dropout: interval(0.0, 0.4)
    lr: tag(log, interval(1e-3, 1e-2))
    weight_decay: tag(log, interval(1e-3, 0.3))
