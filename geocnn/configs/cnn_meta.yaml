model: cnn
