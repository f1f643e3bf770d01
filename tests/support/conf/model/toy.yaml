toy:
  _target_: support.toy.Toy
  space:
    lr: tag(log, interval(1e-3, 0.5))
    shape: choice(0, 1)
