"""The server behind `framewire serve`, and its client, which works without the extra."""
