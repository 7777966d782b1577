"""The output folder, which `sweep` writes and `report` reads."""
