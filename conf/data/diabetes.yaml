# Regression, 442 rows: the diabetes data of Efron, Hastie, Johnstone and Tibshirani.
# The copy that scikit-learn ships.
loader: {_target_: sweeps_data.samples.load, name: diabetes}
target: progression
sample: true
