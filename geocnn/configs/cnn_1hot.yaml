model: cnn_1hot
