scenes: from_data
floor_db: -35.0
classifier:
  stage: classifier
  features: {stage: mfcc}
  scorer: {stage: gmm, components: 8, covariance: diagonal}
  fusion: feature # Or decision, or none.
  vote_frames: 100
  noise_only: true
suppressor:
  stage: gain_tables
  smoothing: 0.98
