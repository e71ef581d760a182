"""Rubrics as people save them.

`parsing` tells a file's format. `lists`, `tables` and `documents` find the items in lines of text, in rows of
cells and in JSON or YAML, and `workbook` gives a spreadsheet's rows. `steps` makes each item a step. Where it
is in doubt what is a step, or where one ends, the error names the line. Whatever they pass over goes
into `skipped`, however sure they are of it, and `steps` names all of that in one warning.
"""
