description: One logistic hidden layer beside direct weights, with weight decay, as in R's nnet.
scaling: z
layers: [5]
activation: sigmoid
skip: true
outputs: deficit
optimizer: bfgs
weight_decay: 5
epochs: 20
