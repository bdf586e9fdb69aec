# The options of `cienv evaluate`, for one shard.
noisy: null
clean: null
manifest: null
out: ???
models: []
enhanced: {} # Add one with +enhanced.NAME=DIR.
metrics: null
group_by: null
input_gain_db: null
jobs: null
shards: 1
shard: 1

hydra:
  run:
    dir: ${out}/launcher
  sweep:
    dir: ${out}/launcher
