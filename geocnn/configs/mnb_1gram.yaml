# Multinomial naive Bayes on the text alone.
model: naive_bayes
ngrams: 1
smoothing: 0.01
