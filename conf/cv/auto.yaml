# Repeated k-fold for a tiny table, a holdout for a very large one, else five folds.
name: auto
