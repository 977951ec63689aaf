description: A recurrent network that reads an organization's last four filed years in order.
inputs: [balance, months_of_reserves, return_on_reserves, leverage, log_revenue, log_expenses,
  log_assets, contribution_share]
years: 4
scaling: signed-log
recurrent: 32
layers: [32]
activation: silu
outputs: all
optimizer: adamw
learning_rate: 0.01
cosine_decay: true
batch_size: 256
epochs: 20
