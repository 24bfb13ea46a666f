"""Usage counters and budgets."""
