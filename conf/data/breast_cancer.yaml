# Two classes, 569 rows: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian.
# The copy that scikit-learn ships.
loader: {_target_: sweeps_data.samples.load, name: breast_cancer}
target: diagnosis
sample: true
