"""From raw reviews to findings, with few labels or none. docs/analyse.md explains the method.

`reviews` are cut into `clauses`, of which the pretrained `encoders`, or their `student`, give
features. With the `seeds` those become `topics` and other `evidence`, on which a `head` answers,
and learns from whatever is `labelled`. `study` puts these together, for the report in `run` and for
the sheet in `labelling`. `proposal` finds categories where there are none.
"""
