"""How tables and figures become HTML, LaTeX, CSV and images. Nothing here knows a job."""
