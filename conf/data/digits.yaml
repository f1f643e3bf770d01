# Ten classes, 1,797 rows: Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak.
# The copy that scikit-learn ships.
loader: {_target_: sweeps_data.samples.load, name: digits}
target: digit
sample: true
