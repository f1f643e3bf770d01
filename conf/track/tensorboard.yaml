# Event files in RUN/tensorboard, or under track.uri. Look at them with: tensorboard --logdir RUN
name: tensorboard
