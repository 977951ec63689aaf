description: Principal components into one tanh layer, each class weighted by the other's share.
scaling: z
pca: 0.95
layers: [16]
activation: tanh
outputs: deficit-softmax
optimizer: sgd
learning_rate: 0.05
batch_size: 64
epochs: 20
rebalance: class-weights
