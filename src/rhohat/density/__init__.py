"""`PdfRef`, and what any estimator needs to become one, written once."""
