# Each family's default configuration, some random ones, then Optuna's TPE sampler, in waves.
name: tpe
