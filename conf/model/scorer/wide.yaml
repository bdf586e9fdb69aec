# A wider network than the paper has.
stage: mlp
hidden: [128, 64]
activation: relu
