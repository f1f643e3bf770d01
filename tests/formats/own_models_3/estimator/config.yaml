data:
  path: /tmp/fx/houses.csv
  target: sold
  task: null
  drop:
  - price
  - grade
  categorical: []
  numeric: []
  dates: []
  id: null
  group: null
  time: null
  time_format: null
  day_first: null
  weight: null
  positive: null
  test_path: null
  delimiter: null
  decimal: null
  thousands: null
  encoding: null
  skip_rows: null
  quotes: null
  sheet: null
  memory_gb: null
  shape: []
  transform: null
  transform_columns: []
  loader: null
  dataset: null
  collate: null
  augment: null
  sample: false
  reader: sweeps_data.files.read_table
seal:
  fraction: 0.2
  ledger: /tmp/fx/ledger
  reseal: false
model:
  net:
    _target_: support.own.Projecting
    space:
      momentum: 0.3
      batch_size: 8
      lr: 0.05
    when: {}
    asha:
      min_epochs: null
      max_epochs: null
      factor: null
      patience: null
      folds: null
  svm:
    _target_: sklearn.svm.SVC
    space: {}
    when: {}
    asha:
      min_epochs: null
      max_epochs: null
      factor: null
      patience: null
      folds: null
cv:
  name: auto
  folds: 2
  repeats: null
  fraction: 0.2
  gap: 0
search:
  name: random
  trials: null
  seconds: null
  points: 3
  deterministic: true
asha:
  min_epochs: 3
  max_epochs: 4
  factor: 3
  patience: 16
  folds: auto
select:
  metric: loss
  rule: best
final:
  require: {}
  threshold: null
  model: auto
train:
  precision: fp32
  checkpoint_seconds: 60.0
  timeout_seconds: 3600.0
cluster:
  name: local
  address: null
  cpus: 1.0
  gpus: null
  workers: null
  wait_seconds: 1800.0
track:
  name: none
  uri: null
  experiment: null
seed: 0
