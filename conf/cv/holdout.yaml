# One split: cv.fraction of the rows validate.
name: holdout
