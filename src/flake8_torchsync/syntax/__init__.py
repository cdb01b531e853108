"""From source text to plain nodes, and from those back to places in the text."""
