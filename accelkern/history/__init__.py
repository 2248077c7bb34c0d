"""Keeps a project's history: measures new commits, and shares results through a git branch."""
