"""The estimators: their inputs, training, scores and files. Start at `base`."""
