# Multinomial naive Bayes on the text alone.
model: naive_bayes
ngrams: 2
smoothing: 0.01
