scenes: [speech, speech_noise, speech_reverb, speech_noise_reverb]
floor_db: -25.0
classifier:
  stage: classifier
  features: {stage: stimulation_features, memory_s: 2.0}
  scorer: {stage: mlp, hidden: [64, 32], activation: relu}
  vote_frames: 12
suppressor:
  stage: treatments
