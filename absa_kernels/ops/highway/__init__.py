"""A highway layer: two dense layers and the gate between them, as in TNet."""
