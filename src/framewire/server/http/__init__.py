"""What every route shares: middleware, request bodies and errors."""
