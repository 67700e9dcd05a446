# The default: one ranker over (post, landmark) pairs that weighs all the evidence. No download, no GPU.
model: fusion
evidence: [ngrams, mentions, regions, handles, towns, own_visits, previous, related, crowd, stream, network]
features: [ego_path, friend_path, text_path, ego_geo, friend_geo]
svm_c: 0.4
vectors: corpus  # only read if the evidence includes cnn

hidden: 48
label_smoothing: 0
batch_size: 256
min_steps: 60
learning_rate: 0.01
epochs: 8
min_epochs: 4
patience: 2
