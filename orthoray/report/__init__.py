"""Tables, figures and report.html, all made from the output folder."""
