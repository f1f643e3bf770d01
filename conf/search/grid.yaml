# Every combination of the choices, with search.points values of each interval.
name: grid
