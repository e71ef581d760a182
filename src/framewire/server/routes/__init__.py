"""One module for each API. They translate between the wire and the library."""
