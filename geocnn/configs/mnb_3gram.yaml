# Multinomial naive Bayes on the text alone.
model: naive_bayes
ngrams: 3
smoothing: 0.01
