"""From trials to a verdict, and to the trials that are still needed for one. No I/O and no randomness."""
