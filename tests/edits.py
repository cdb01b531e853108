"""The fixture projects as one, and replacements that change what is found in it."""

from samples import PROJECTS

ALL_IN_ONE = {
    f"{project}/{name}": text for project, files in PROJECTS.items() for name, text in files.items()
}
SWAPS = [
    ('"cuda"', '"cpu"'),
    ("for _ in range(9):", "if True:"),
    ("float(x)", "x"),
    ("def ", "def other_"),
    ("import ", "import other_"),
    ("return ", "return ("),
    ("torch", "plain"),
    ("\n", "\n\n# a note\n"),
    ("non_blocking=True", "non_blocking=False"),
    ("(Trainer)", ""),
    ("    return ", "    extra = 1; return "),
    ("after_step(self, x, needed)", "after_step(self, x)"),
]
