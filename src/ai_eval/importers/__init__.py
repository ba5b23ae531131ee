"""What other tools have written, turned into modules and datasets."""
