"""The probe, its loss and its solvers: tensors in, tensors out."""
