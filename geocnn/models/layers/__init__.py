"""Neural layers that the text classifiers share."""
