# CNN-PreW: Kim's CNN on the text alone, from pre-trained word vectors.
model: cnn
vectors: glove-twitter-200
use_location: false
use_hour: false
use_weekday: false
use_source: false
use_media: false
