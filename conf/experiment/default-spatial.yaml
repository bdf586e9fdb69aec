# @package _global_
# The beamformer of `default` and the suppressor behind it. It goes on from task.enhance.start_from.
defaults: [default, _self_]
name: default-spatial
data:
  layouts: {front_rear: 0.45, ears: 0.03, four: 0.52}
  snr_db: [-5.0, 15.0]
  warning_share: 0.2
  batch_size: 6
task:
  enhance:
    lr: 0.0008
    lr_factors: {classifier: 0, spatial: 3.0}
trainer:
  max_epochs: 8
