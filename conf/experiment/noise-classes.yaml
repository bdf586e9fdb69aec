# @package _global_
# `adaptive` for your own classes of noise, with one microphone.
defaults: [adaptive, _self_]
name: noise-classes
data:
  classes: null
model:
  classifier:
    fusion: none
