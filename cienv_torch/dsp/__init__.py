"""Streaming signal-processing parts that know nothing of implants."""
