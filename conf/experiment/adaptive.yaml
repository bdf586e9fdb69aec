# @package _global_
# The shipped model `adaptive`.
defaults:
  - override /model: adaptive
  - override /data: classes
  - override /task: adaptive
name: adaptive
data:
  classes: [street, car, restaurant, mall]
trainer:
  max_epochs: 3
