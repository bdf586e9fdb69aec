"""Suppressors: each turns what is heard into one gain a frequency bin."""
