"""From a corpus's files to specs and rejections."""
