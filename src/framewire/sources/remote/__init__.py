"""Objects behind a URL, on a web server or in an object store, read by range."""
