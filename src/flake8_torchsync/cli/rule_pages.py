"""Every code that the command can print. The rules are slow to import, so import this late."""

from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.rule import Rule
from flake8_torchsync.selection import unused

_UNUSED = Rule(unused.CODE, unused.NAME, unused.SUMMARY, unused.DOCUMENTATION, lambda _: ())

PAGES = dict(sorted({**RULES, _UNUSED.code: _UNUSED}.items()))
