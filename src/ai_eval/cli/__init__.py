"""The command line, with one module for each command. It reads flags and prints; the work is elsewhere."""
