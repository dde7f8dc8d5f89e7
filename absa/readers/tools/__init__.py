"""Exports whose opinions are not in columns of their own: Label Studio, doccano and DimABSA.

`sheets` reads what `absa label` wrote.
"""
