"""Tables, figures, report.html and MLflow, all made from the output folder."""
