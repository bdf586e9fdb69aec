# Hazrati's small network.
stage: mlp
hidden: [7, 7]
activation: sigmoid
