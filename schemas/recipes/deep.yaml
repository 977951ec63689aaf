description: Four ReLU layers with dropout, on log-scaled inputs.
scaling: signed-log
layers: [256, 128, 64, 32]
activation: relu
dropout: [0.2, 0.2, 0.1, 0.1]
outputs: deficit
optimizer: sgd
learning_rate: 0.03
momentum: 0.9
batch_size: 128
epochs: 50
