"""Corpus runs, statistics and their report."""
