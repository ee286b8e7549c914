"""The batched policy step, which training, serving, evaluation and export share."""
