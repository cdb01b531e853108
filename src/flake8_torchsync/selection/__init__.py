"""Which of the engine's findings a user is shown: selection, exclusion, `noqa` and the baseline."""
