from flake8_torchsync.rules.rule import Rule

DOCUMENTATION = """
The message names the cause: the file is not valid Python, it is past a limit on size or depth, or
flake8-torchsync has a bug. No other finding is reported for that file. Other files lose only what
it would have told them.

**When to ignore it.** The file is generated. Excluding it saves time as well.
"""

# The engine reports this itself, as there is then no analysis to read.
RULE = Rule(
    "TSY001", "not-analysed", "This file could not be analysed.", DOCUMENTATION, lambda _: ()
)
