"""How sets are divided into training and test, and how a test is scored."""
