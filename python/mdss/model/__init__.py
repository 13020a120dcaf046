"""The CNN-RNN, its training, its votes and its saved form."""
