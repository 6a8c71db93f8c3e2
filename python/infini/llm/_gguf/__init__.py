"""Reads a GGUF file, as llama.cpp writes it, into a config, a tokenizer and tensors."""
