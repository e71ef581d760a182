"""Grading a recording against a rubric.

`grader` runs the stages. `rubric` parses the steps, and `recording` scans the video for changes. A method,
`judge` or `read`, gives each step a finding. `closeup` draws the evidence, and `grades` holds the results.
"""
