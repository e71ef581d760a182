"""The `framewire` command. `app` makes a subcommand of each module in `commands/`.

They share `flags`, `progress` and `reading`, and import av and Pillow only when run, so --help is quick.
"""
