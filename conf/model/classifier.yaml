# A classifier of your own classes, and no suppressor.
defaults:
  - scorer@classifier.scorer: wide
  - _self_
scenes: from_data
classifier:
  stage: classifier
  features: {stage: mfcc}
  fusion: none
  vote_frames: 60
  noise_only: false
