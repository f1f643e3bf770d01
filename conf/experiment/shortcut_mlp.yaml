# @package _global_
# The space of plain_mlp, searched with less work: the rungs judge on one fold, and trials end when they stop improving.
# Run: sweeps run data=breast_cancer experiment=shortcut_mlp
defaults:
  - plain_mlp
  - _self_

search: {trials: 163}  # with 27 epochs, two of them and the default get all folds
asha: {patience: 5, folds: auto}
