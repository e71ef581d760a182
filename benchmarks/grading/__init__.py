"""Screen recordings with a known truth, and the scores of sampling and grading on them."""
