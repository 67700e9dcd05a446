# MLP-BoW: a bag of words through one hidden layer.
model: mlp
hidden: 256
label_smoothing: 0.1
