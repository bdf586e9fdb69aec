scenes: [speech, speech_noise, speech_reverb, speech_noise_reverb, noise, music, silence]
floor_db: -40.0
classifier:
  stage: neural_classifier
  width: 128
suppressor:
  stage: neural_suppressor
  bands: 64
  width: 64
  whole_units: 128
