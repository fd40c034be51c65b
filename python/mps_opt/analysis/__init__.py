"""What can be proven about values: constants, ranges, loops and indices."""
