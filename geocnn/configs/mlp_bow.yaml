model: mlp
