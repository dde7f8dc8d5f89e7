"""Exports whose opinions are not in columns of their own: Label Studio, doccano and DimABSA.

| Tool | What is read |
| --- | --- |
| Label Studio | labels and choices on spans or on the whole text, and in the full JSON relations |
| doccano | classes, spans, entities and relations, from JSON Lines or CSV |
| DimABSA | `Quadruplet`, `Triplet` and `Aspect_VA`. A valence from 4.5 to 5.5 is neutral |

- A tag is a polarity, a category or both. `Aspect`, `Term` and `Target` only mark a term, and
  `Opinion` marks opinion words. A span without a polarity takes that of its relation, of the words
  that it is related to, or else of the whole text. Several categories with several polarities are a
  bad row.
- A control that is named after a category, such as `food`, gives that one's polarity. One with
  `sentiment` or `polarity` in its name, or that `--label-column` names, may have labels in any
  words.
- Of a task's annotations, the ground truth is read, or else the latest that was not cancelled. A
  task without one is left out of training and scoring, since nothing says that it has no opinion.
- A `category` that was imported with the text serves only a polarity that has no aspect.
- HTML or Markdown around a cell of Label Studio's is passed over, and other text is a bad row.

Export the full JSON from Label Studio if you can. Its JSON-MIN and CSV do not say which span a
choice belongs to, or whether a category was annotated or imported, and a row whose opinions depend
on that is refused. `--category-column NAME` says that a column was annotated, and
`--category-column ""` that none was. A column of polarities is always taken for an annotation
there, and `--label-column ""` leaves it out.
"""
