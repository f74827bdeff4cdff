"""From specs to lowerings, and from lowerings to other systems' formats. Nothing here executes a task."""
