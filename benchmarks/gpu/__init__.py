"""A GPU beside PyTorch. The cases also run on the CPU, where a test checks what they compute."""
