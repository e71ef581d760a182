"""Reading media (`routes`) and keeping uploads (`files`).

Other routes use the rest too: `references` turns a URL, upload or file id into a source, `stored` finds and
sends what the store holds, and `tasks` run in the Loader's workers.
"""
