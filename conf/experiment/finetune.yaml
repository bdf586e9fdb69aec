# @package _global_
# Goes on from the shipped `default`, with speech and noise of your own.
name: finetune
init: default
task:
  enhance:
    lr: 0.0005
trainer:
  max_epochs: 2
