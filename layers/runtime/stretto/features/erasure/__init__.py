"""Erases a run with its children, or all that is held under a label, when someone asks for it."""
