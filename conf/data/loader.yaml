batch_size: 8 # For each process.
epoch_scenes: 4000
valid_scenes: 160
workers: 1
seconds: 4.0
