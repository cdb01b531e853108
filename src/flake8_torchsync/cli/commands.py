"""The commands of `torchsync`."""

# Each one's module, which has `make_parser()` and `run(arguments)`, and is imported on demand.
COMMANDS = {
    "check": ("cli.check", "report findings in Python files and notebooks, or fix them"),
    "explain": ("cli.explain", "print a rule's page, or list the rules"),
    "trace": ("runtime.command", "run a program on a GPU, and say where a step's time goes"),
    "tune": ("cli.tune", "try edits on a program on a GPU, and print a patch of those that gain"),
    "compare": ("runtime.compare", "show what changed between two reports of trace"),
    "server": ("server.command", "serve findings to an editor over the Language Server Protocol"),
    "completion": ("cli.completion", "print a script that completes these commands in a shell"),
}
