"""All that is known about models.

models.py has a row for each named preset: its processor's frames and size, what they cost it, and how it
learns their times. processors/ makes such a row from any transformers processor. recipe.py fits a request to
a row and a token budget, and handover.py gives a clip to transformers or vLLM.
"""
