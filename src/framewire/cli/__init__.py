"""The `framewire` command."""
