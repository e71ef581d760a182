"""From packets to frames and their times."""
