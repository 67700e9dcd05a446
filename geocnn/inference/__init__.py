"""A model's logits to answers: probabilities, ranks, precision and reasons."""
