"""Figures and verdicts as text: for the terminal, as Markdown and as a pull-request comment."""
