"""Sets of pictures of any length, which are read on demand.

`decoding` turns one file into pixels. `sources` makes `LazyImages` of whatever holds pictures, and
`loading` reads them ahead of their use.
"""
