# Shuffled folds, stratified by class. With data.time they chain forward.
name: kfold
