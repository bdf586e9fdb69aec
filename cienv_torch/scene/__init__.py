"""Recognising the listening scene."""
