# @package _global_
# The shipped model `default`.
name: default
trainer:
  precision: bf16-mixed
  max_epochs: 34
