"""The formats of labelled and unlabelled text. Each yields `Sentence` records."""
