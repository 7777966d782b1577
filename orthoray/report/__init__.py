"""The report of an output folder. `contents` lists its sections, and `page` writes it."""
