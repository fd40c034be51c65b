"""The driver that applies patterns, and the matcher of those written as DAGs."""
