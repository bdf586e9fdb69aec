# @package _global_
# A classifier from one folder a class.
defaults:
  - override /model: classifier
  - override /data: classes
  - override /task: classifier
name: classifier
