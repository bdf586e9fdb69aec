# @package _global_
# `ace-environment` with one of the paper's classifiers.
defaults:
  - ace-environment
  - override /model/scorer@model.classifier.scorer: gmm
name: ace-gmm
