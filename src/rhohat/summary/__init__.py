"""Small summaries of many samples. They merge, and every estimator works from them."""
