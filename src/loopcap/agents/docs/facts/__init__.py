"""Finding one number with no model, for `lookup{...}` inside a calculation.

These are the docs agent's only rules about English. They give nothing unless the sentence or the
cell accounts for the whole query.
"""
