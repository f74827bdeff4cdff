"""The one grader: encodings, verifiers and verdicts.

This folder is zipped, as it is, into exported Harbor tasks. It imports nothing else of the package, needs only the
standard library of Python 3.10 at import time, and loads any other library where it is used.
"""
