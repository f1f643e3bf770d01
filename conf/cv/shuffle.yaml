# cv.repeats random splits, in each of which cv.fraction of the rows validate.
name: shuffle
