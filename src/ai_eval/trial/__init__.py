"""What one trial is to do, and what is observed while it runs."""
