"""An LSTM over padded, ragged and packed batches."""
