linear:
  _target_: sweeps_models.linear.Linear
  space:
    penalty: choice(l2, l1)
    strength: tag(log, interval(1e-4, 1))
    hedge: true
    degree: 1  # or range(1, 4), for polynomials
