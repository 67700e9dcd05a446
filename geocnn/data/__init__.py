"""What the tables mean: labels, splits, the network, and the data set that a model learns from."""
