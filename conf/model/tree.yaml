tree:
  _target_: sweeps_models.tree.Tree
  space:
    max_depth: int(interval(1, 20))
    min_samples_leaf: tag(log, int(interval(1, 100)))
