# @package _global_
# The shipped model `default`.
name: default
data:
  alarm_names: [church_bells, wind_chimes, singing_bowl]
trainer:
  precision: bf16-mixed
  max_epochs: 34
