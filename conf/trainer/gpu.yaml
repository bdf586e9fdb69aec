defaults: [cpu, _self_]
accelerator: gpu
precision: bf16-mixed # 16-mixed for GPUs from before Ampere.
