"""Logs, such as a shop's order lines, rolled up to one row for each customer.

`planning` finds a `Recipe` from a sample, `rolling` follows it in one pass, and `lines` reads the log for both.
"""
