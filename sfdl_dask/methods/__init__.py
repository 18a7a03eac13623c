"""Estimators, and the stages that fit them."""
