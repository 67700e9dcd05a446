model: cnn
use_location: false
use_hour: false
use_weekday: false
use_source: false
use_media: false
