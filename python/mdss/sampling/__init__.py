"""The tile mask, the patch sequences and the regional features."""
