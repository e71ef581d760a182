"""Leaving out reference frames that no wanted frame depends on, as the frames' own headers tell."""
