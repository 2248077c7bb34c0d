"""Timers, sampling and verification for benchmark classes."""
