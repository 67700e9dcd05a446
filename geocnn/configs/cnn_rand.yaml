# CNN-Rand: Kim's CNN on the text alone, from random word vectors.
model: cnn
vectors: random
use_location: false
use_hour: false
use_weekday: false
use_source: false
use_media: false
