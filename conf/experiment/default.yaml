# @package _global_
# The shipped model `default`.
name: default
data:
  batch_size: 16
  epoch_scenes: 8000
  alarm_names: [church_bells, wind_chimes, singing_bowl]
task:
  enhance:
    lr: 0.0025
trainer:
  precision: bf16-mixed
  max_epochs: 60
