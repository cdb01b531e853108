"""The analysis of a recording: plays its steps again with causes taken out. It needs no torch."""
