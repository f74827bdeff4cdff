"""Publishing a dataset: its layout, its card, and the places that it can go."""
