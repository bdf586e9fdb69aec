# @package _global_
defaults: [ablation, _self_]
name: ablation-no-scene
model:
  classifier: null
task:
  enhance:
    told_share: 0
