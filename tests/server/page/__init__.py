"""The page, in a real Chromium. As a package, these tests can share a browser that ends with them."""
