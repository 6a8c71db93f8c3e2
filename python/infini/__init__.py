"""LLM operators, collectives and a device runtime for tensor-parallel inference."""
