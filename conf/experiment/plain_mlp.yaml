# @package _global_
# The sweep that people write by hand, for comparisons on equal work.
# Run: sweeps run data=breast_cancer experiment=plain_mlp search.trials=1000
defaults:
  - override /model: [mlp]
  - override /cv: kfold
  - override /search: random

cv: {folds: 5}
search: {trials: 200}
asha: {min_epochs: 1, max_epochs: 81, factor: 3, patience: null, folds: all}
model:
  mlp:
    space:
      width: choice(32, 64, 128)
      depth: choice(1, 2, 3)
      batch_size: 64
      dropout: interval(0.0, 0.3)
      optimizer: adamw
      schedule: constant
      hedge: false
      bins: 0
      embedding: 0
      lr: tag(log, interval(1e-4, 3e-2))
      weight_decay: tag(log, interval(1e-6, 1e-1))
