defaults:
  - scorer@classifier.scorer: wide
  - _self_
scenes: [speech, speech_noise, speech_reverb, speech_noise_reverb]
floor_db: -35.0
classifier:
  stage: classifier
  features: {stage: stimulation_features, memory_s: 2.0}
  vote_frames: 12
suppressor:
  stage: treatments
