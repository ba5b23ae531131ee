"""From suites to a plan: everything is validated and bound here, before any model is called."""
