"""What is particular to a method in the report.

A row of `covey.methods.METHODS` names a module here, which has ``exhibits(subject: Subject) -> list[Exhibit]``.
"""
