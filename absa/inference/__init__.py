"""Applying a trained model: the classifier, its predictions, saving and loading."""
