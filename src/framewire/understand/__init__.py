"""Asking vision-language models about media, and grading recordings against rubrics."""
