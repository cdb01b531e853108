"""`torchsync tune`: tries edits on a copy of a program, and keeps those that measurably gain."""
