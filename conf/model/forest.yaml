forest:
  _target_: sweeps_models.forest.Forest
  space:
    n_estimators: 100
    max_depth: choice(null, 6, 12)
    min_samples_leaf: tag(log, int(interval(1, 20)))
    max_features: interval(0.1, 1.0)
    extra_trees: choice(false, true)
