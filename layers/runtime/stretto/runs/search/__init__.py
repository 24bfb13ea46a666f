"""Finds runs and conversations. Only the API imports it."""
