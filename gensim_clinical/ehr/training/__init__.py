"""The base class of the Keras models, and its checkpoints and distributed training."""
