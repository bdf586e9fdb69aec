"""Corpora and the scene simulator."""
