# @package _global_
# A first look, in a fraction of the time. Run: sweeps run data=digits experiment=quick
search: {trials: 9}
asha: {max_epochs: 27, patience: 8}
