"""A fitted model as one SELECT, which gives a table's rows their segments inside the database.

`query.segment_query` chains the steps of `predict`. `cells`, `dates` and `levels` read the columns, `features` scales
them, `gaps` estimates what is missing and `nearest` picks the segment. `steps` lays the expressions out, and `dialects`
has what differs between databases.
"""
