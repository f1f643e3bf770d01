# One model whose validation fold changes every epoch. It is judged on a holdout that it never trains on.
name: rotating
