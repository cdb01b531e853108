"""`torchsync server`. The front speaks the protocol, and the analyst, a second process, works."""
