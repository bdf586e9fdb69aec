# Mirzahasanloo and Kehtarnavaz's own pipeline: frames of 256 samples at 22,050 Hz, and wavelets.
scenes: from_data
sample_rate: 22050
hop_samples: 256
frame_samples: 512
floor_db: -25.0
classifier:
  stage: classifier
  features: {stage: mfcc, window_samples: 256}
  scorer: {stage: gmm, components: 16, covariance: full}
  fusion: feature
  vote_frames: 20
  noise_only: true
suppressor:
  stage: gain_tables
  smoothing: 0.98
strategy:
  stage: wavelet
  wavelet: sym8
