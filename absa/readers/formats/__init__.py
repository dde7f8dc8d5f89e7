"""Each format registers itself, so a new file here is all that a new format needs.

plain.py is a short one to copy. Decorate a function with `Format(name, title, test).register`. The
test rates the file's first lines, and `most_lines(pattern)` makes one. The function takes a
`Source` and yields `Sentence` records, usually by `source.parse`. Under `.register_lines` it takes
one line, and returns its sentence. Encodings, archives, line numbers in messages, `--input-format`
and `--skip-bad-rows` then come with it. Give it a row in the manual's table of formats too.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
