"""Finds what is wrong with an operator. Each detector reports the findings of one code.

Diagnosis only reads: nothing that it finds changes what a controller does.
"""
