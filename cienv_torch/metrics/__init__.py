"""Scores of audio, stimulation and decisions."""
