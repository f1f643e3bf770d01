gbdt:
  _target_: sweeps_models.gbdt.GBDT
  # In rounds. The first rung is late enough for a low learning rate to show what it can do.
  asha: {min_epochs: 324, max_epochs: 972, patience: 36}
  space:
    learning_rate: tag(log, interval(0.025, 0.12))
    num_leaves: tag(log, int(interval(4, 200)))
    min_data_in_leaf: tag(log, int(interval(1, 40)))
    feature_fraction: interval(0.4, 1.0)
    bagging_fraction: interval(0.6, 1.0)
    lambda_l2: tag(log, interval(1e-2, 10))
    extra_trees: choice(false, true)
