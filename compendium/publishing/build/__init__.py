"""`compendium build`: the build file, its lock, and stages that run only when they must."""
