# A classifier of your own classes, and no suppressor.
scenes: from_data
classifier:
  stage: classifier
  features: {stage: mfcc}
  scorer: {stage: gmm}
  fusion: none
  vote_frames: 60
  noise_only: false
