# @package _global_
# The suppressor of `default` for one microphone, alone. It goes on from task.enhance.start_from.
name: default-one
model:
  spatial: null
data:
  shares: {speech_noise: 0.54, speech_noise_reverb: 0.14, noise: 0.13, music: 0.06}
  snr_db: [-5.0, 15.0]
  warning_share: 0.11
  epoch_scenes: 2000
  valid_scenes: 96
task:
  enhance:
    lr: 0.0007
    decay_share: 0.8
    lr_factors: {classifier: 0}
    loss: {lost: 0.1, onsets: 0.3}
trainer:
  max_epochs: 14
