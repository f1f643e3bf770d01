# Every key with its default. Groups, the user's primary config and the command line are merged over it.
data:
  path: null          # a CSV, Parquet, Arrow, JSON Lines or Excel file; a path or a URI
  target: null        # the column to predict
  task: null          # classification, binary, multiclass or regression; inferred if null
  drop: []            # columns that are not features
  categorical: []     # columns that are categories, whatever they look like
  numeric: []         # columns that are numbers; other text in them counts as missing
  dates: []           # columns that are dates; other text in them counts as missing
  id: null            # a column that names each row; never a feature
  group: null         # a column whose equal values stay on one side of every split; never a feature.
                      # If null, groups are looked for; none states that there are no groups
  time: null          # a column of dates or numbers: every split then validates and tests on later rows.
                      # If null, dependence on time is looked for; none states that there is none
  time_format: null   # such as %Y%m%d, for dates that are written in an unusual way
  day_first: null     # whether 01/02/2024 is in February; needed only where no date tells
  weight: null        # a column of row weights, for training and for every metric; never a feature
  positive: null      # of two classes, the one that precision and recall are about
  test_path: null     # your own test rows, in place of seal.fraction
  delimiter: null     # this and the next six are found from the file if null
  decimal: null
  thousands: null
  encoding: null
  skip_rows: null     # lines above the header
  quotes: null        # whether quotes enclose cells; if null they do, unless one seems to swallow rows
  sheet: null         # of a workbook
  memory_gb: null     # what a table may need before it is refused; what is free if null
  shape: []           # of a row that is an image: [height, width] or [channels, height, width]
  transform: null     # {_target_: a scikit-learn transformer, ...}, fitted on each fold's training rows
  transform_columns: []  # the columns that it replaces; the numeric ones if empty
  dataset: null       # {_target_: a map-style torch Dataset, ...}, in place of a table; it is given data.path
  collate: null       # {_target_: ...} that makes a batch of its items
  augment: null       # {_target_: ...} that changes an input, for training only
  loader: null        # {_target_: a function that returns a table, ...}, in place of a path
  sample: false       # the loader's table is a toy: its ledger is kept in the run
  reader: sweeps_data.files.read_table

seal:
  fraction: 0.2       # the share of the rows to set aside for the final job; 0 for none
  ledger: null        # a folder or URI; $SWEEPS_HOME or your data folder if null
  reseal: false       # draw a new seal although earlier sweeps saw these rows
  new_rows: false     # states that the rows which the ledger cannot match are new, and no edited form of known rows

cv:
  name: auto
  folds: null         # of kfold and rotating; 5 if null
  repeats: null       # of kfold, shuffle and bootstrap; 1, 10 and 20 if null
  fraction: 0.2       # the share of the rows that validate in holdout, shuffle and rotating
  gap: 0              # with data.time, how many distinct times lie unused between the two sides of a split

search:
  name: random
  trials: null        # of each family; if null 40, or all of a grid, or as many as search.seconds allows
  seconds: null       # for the whole command, the final job included if it is asked for
  points: 3           # of an interval in a grid
  deterministic: null # the same result whatever the timing; if null, true on the embedded Ray without seconds

asha:                 # a family can have its own, under model.NAME.asha
  min_epochs: 3       # the first rung
  max_epochs: 81
  factor: 3           # one in this many goes on from each rung
  patience: 16        # epochs without improvement before a trial ends; null for never
  folds: auto         # that the rungs judge on: a number, or all; auto takes 1 where a fold has rows enough

select:
  metric: loss        # what ASHA and the choice go by
  rule: best          # or one_se: the simplest trial within one standard error of the best

final:
  model: auto         # refit on all development rows, or average the fold models; auto goes by the family
  refit_all: false    # with data.time: after the test, fit the model for predict on all rows, the test rows included
  allow_columns: []   # columns that all but determine the target, and are known at prediction time
  require: {}         # METRIC: the worst value that is still a GO
  threshold: null     # of two classes: a probability, or f1, accuracy or balanced_accuracy to tune it for

train:
  precision: fp32           # or bf16
  checkpoint_seconds: 60    # the most training that a crash can cost a trial, give or take an epoch
  timeout_seconds: 3600     # a trial whose one epoch takes longer has failed
  module_defaults: {}       # lr, schedule and scheduler_interval, for your own modules whose spaces do not set them

cluster:
  name: local
  address: null
  cpus: 1             # for each pack; fractions are allowed
  gpus: null          # for each pack of a network; if null, 1 when the cluster has any
  workers: null       # the most packs at once; if null, as many as fit
  wait_seconds: 1800  # how long to wait while the cluster has no room for a single pack

track:
  name: none
  uri: null           # TensorBoard's folder, or MLflow's tracking URI or database file
  experiment: null    # MLflow's experiment ("sweeps"), or the run's folder under TensorBoard's uri

seed: 0               # of folds, sampling and training, never of the seal

hydra:
  run: {dir: ""}
  sweep: {dir: ""}
