resnet:
  _target_: sweeps_models.resnet.ResNet
  space:
    width: choice(64, 128)
    blocks: choice(1, 2, 3)
    expansion: 2
    bins: choice(0, 16)
    batch_size: 128
    dropout: interval(0.0, 0.5)
    residual_dropout: interval(0.0, 0.2)
    lr: tag(log, interval(1e-3, 2e-2))
    weight_decay: tag(log, interval(1e-3, 1))
