# CNN-1Hot: Johnson and Zhang's CNN on one-hot words.
model: cnn_1hot
label_smoothing: 0.3
