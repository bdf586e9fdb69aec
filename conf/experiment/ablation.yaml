# @package _global_
# A short run of `default`, the baseline for the two beside it.
defaults: [default, _self_]
name: ablation
trainer:
  max_epochs: 2
