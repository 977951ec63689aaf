description: One hidden layer that picks one of the three outlooks, trained with momentum.
scaling: z
coding: effects
layers: two-thirds
activation: tanh
outputs: outlook
optimizer: sgd
learning_rate: 0.01
momentum: 0.9
batch_size: 64
epochs: 20
validation: 0.2
keep_best_epoch: true
