"""Findings: what is wrong with an operator, and why. One `Detector` for each code."""
