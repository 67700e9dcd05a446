"""A place is a row of the landmark list, from 0. These negative numbers stand in where there is no such row."""

NONE = -1  # nothing: an empty slot, or a key that was not found
ELSEWHERE = -2  # the post is at no landmark
REST = -3  # any of the landmarks that did not make a shortlist
UNLISTED = -9  # the post's landmark_id is not in the run's list
