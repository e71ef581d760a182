"""The routes that ask a vision-language model."""
