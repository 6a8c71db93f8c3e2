"""Whole models, beside llama.cpp."""
