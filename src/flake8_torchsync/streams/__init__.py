"""Plays the code that uses several streams or GPUs, object by object.

Inference joins all that a variable may hold. A race depends on which tensor, stream and event it
holds at one moment, and a free on who else holds it, so this code is walked again with a heap.
Whatever the walk cannot follow counts as a wait for everything, so doubt only loses findings.
"""
