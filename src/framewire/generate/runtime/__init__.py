"""What happens between an accepted request and its result."""
