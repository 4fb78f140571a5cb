"""Scoring many labelings, choosing among them, and reporting why."""
