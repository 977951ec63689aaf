description: The Mohawk Valley study's network, on four totals in dollars.
inputs: [revenue, expenses, assets, liabilities]
scaling: min-max
clip: 0
layers: [64, 64]
activation: relu
outputs: deficit-softmax
optimizer: rmsprop
batch_size: 128
epochs: 20
validation: 0.2
