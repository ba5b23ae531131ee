"""Recording model calls, and answering from recordings. `ai_eval.replay` is the public side."""
