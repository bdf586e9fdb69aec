# @package _global_
# A short run of `default`, the baseline for the two beside it.
defaults: [default, _self_]
name: ablation
trainer:
  max_epochs: 2
model:
  floor_db: -35.0
  classifier: {width: 96}
data:
  shares: {speech: 0.08, speech_noise: 0.42, speech_reverb: 0.15, speech_noise_reverb: 0.2, noise: 0.07, music: 0.08}
task:
  enhance:
    lr: 0.004
    decay_share: 0.6
    level_spread_db: 0.0
    loss: {envelope: 2.0, kept: 0.0}
