"""Reads mathematical answers and compares them. Only `symbolic` needs a library, and it runs in workers."""
