_target_: lightning.Trainer
accelerator: cpu
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true # bf16-mixed is faster on processors that have bfloat16.
max_epochs: 30
max_steps: -1
gradient_clip_val: 2.0
num_sanity_val_steps: 0
log_every_n_steps: 1
enable_progress_bar: true
enable_model_summary: false
