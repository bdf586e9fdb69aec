# @package _global_
# Goes on from the shipped `default`, with paired noisy and clean folders.
defaults:
  - finetune
  - override /data: pairs
name: pairs
