"""What is under test. Each kind turns what the user wrote into one function of a case."""
