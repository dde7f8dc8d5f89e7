"""From a file in any format to `Sentence` records.

`reader` opens a `source`, `registry` chooses one of `formats`, and that yields `records`. Formats
with named columns share `tables`, `rows`, `columns`, `lists`, `wide` and `tools`, and
`joining` makes sentences of their rows.
"""

from absa.readers import formats  # noqa: F401
