"""Runs any command-line agent in the workspace, against an endpoint that records its turns."""
