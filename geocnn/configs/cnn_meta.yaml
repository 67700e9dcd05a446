# Lim et al. (2019): a CNN over the text and the profile location, with time, source and media use.
model: cnn
vectors: glove-twitter-200
max_tokens: 50
widths: [1, 2, 3]
filters: 128

use_text: true
use_location: true
use_hour: true
use_weekday: true
use_source: true
use_media: true

dropout: 0.5
batch_size: 64
epochs: 60
