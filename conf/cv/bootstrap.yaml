# cv.repeats samples drawn with replacement. The rows that were not drawn validate.
name: bootstrap
