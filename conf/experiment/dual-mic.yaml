# @package _global_
# Mirzahasanloo and Kehtarnavaz's own pipeline.
defaults:
  - override /model: dual-mic
  - override /data: classes
  - override /task: adaptive
name: dual-mic
data:
  classes: [street, car, restaurant, mall]
  head_share: 1.0
task:
  enhance: null
