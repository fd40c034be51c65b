"""The axis view and its algebra, through which fusions read a program."""
