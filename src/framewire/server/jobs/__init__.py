"""Jobs and files that outlive a request."""
