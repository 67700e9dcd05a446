# Cao et al. (2015): one SVM over (post, venue) pairs, on paths through the social network.
model: vit
features: [ego_path, friend_path, interest_path, text_path, ego_geo, friend_geo]
candidates: all
negative_share: 0.5

# The paper's protocol has these three on and ten folds. They change which rows are scored, or how
# they read, so they are off here: vit then sits in one table with the other models.
label_by_name: false
foursquare_as_checkins: false
cut_tags: false
folds: 1
