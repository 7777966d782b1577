"""What a probe reads from the rotated and scaled words. Each readout has a file of its own.

Importing any of these modules does not import torch.
"""
