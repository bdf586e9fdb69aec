# @package _global_
defaults: [ablation, _self_]
name: ablation-no-ace-loss
task:
  enhance:
    loss: {ace: 0, waveform: 0.5, spectrum: 0.8}
