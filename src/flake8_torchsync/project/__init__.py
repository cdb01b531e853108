"""From files on disk to the findings of a whole project."""
