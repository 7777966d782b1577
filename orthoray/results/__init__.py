"""An output folder's trials as tables, and the statistics that compare them."""
