# @package _global_
# A tiny suppressor on generated signals. It needs no data.
name: smoke
model:
  classifier: {width: 16}
  suppressor: {bands: 32, width: 16, whole_units: 16}
data:
  generated_speech: true
  simulated_rooms: 4
  seconds: 1.0
  epoch_scenes: 160
  valid_scenes: 16
  workers: 0
task:
  enhance:
    lr: 0.01
trainer:
  max_epochs: 2
