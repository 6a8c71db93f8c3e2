"""The generated operators against PyTorch, on its OpInfo samples."""
