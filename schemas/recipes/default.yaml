description: Eight small networks on piecewise-linear inputs, averaged.
scaling: piecewise-linear
pieces: 10
layers: [64, 64]
activation: silu
dropout: 0.15
members: 8
outputs: all
side_weight: 0.15
range_prior: true
input_noise: 0.7
optimizer: adamw
learning_rate: 0.005
cosine_decay: true
weight_decay: 0.4
batch_size: 128
epochs: 12
most_steps: 2000
grows_from: 20000
