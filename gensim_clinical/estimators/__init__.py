"""A scikit-learn transformer for each model. Each returns one row per item of `X`."""
