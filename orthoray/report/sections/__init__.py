"""What the report says, with a file for each topic.

A section is a function that takes an `Analysis` and yields tables, figures or sentences. It yields
nothing if the job has no results for it. `report.contents` lists them all.
"""
