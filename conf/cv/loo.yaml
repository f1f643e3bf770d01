# Leave one out: a fold for every row.
name: loo
