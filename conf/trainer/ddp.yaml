defaults: [cpu, _self_]
accelerator: auto
strategy: ddp
devices: 2 # On each node.
