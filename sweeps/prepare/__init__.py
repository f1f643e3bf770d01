"""From a table to sealed rows and encoded folds."""
