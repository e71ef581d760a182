"""Rubrics as people save them.

`parsing` tells a file's format. `lists`, `tables` and `documents` find the items in lines of text, in rows of
cells and in JSON or YAML; `delimited` and `workbook` give the rows. Whatever they pass over goes into
`skipped`, however sure they are of it. `steps` makes each item a step, and names the rest in one warning.
Where it is in doubt what is a step, or where one ends, the error names the line.
"""
