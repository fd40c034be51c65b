"""Reads a module from any form of input, and refuses what is damaged or too large."""
