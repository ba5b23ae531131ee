"""The values and protocols that all other packages share."""
