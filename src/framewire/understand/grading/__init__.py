"""Grading a recording against a rubric.

`grader` runs the stages. `rubric` parses the steps, and `recording` scans the video for its states. A method,
`judge` or `read`, gives each step a finding. `pictures` draws states and evidence; `grades` holds results.
"""
