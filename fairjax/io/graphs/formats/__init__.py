"""Graph files that declare their own layout: GraphML, GEXF, GML, Pajek and Matrix Market.

`detection` picks the reader. Most readers give an `attributes.Network`, whose edges have named
attributes as text, and `attributes.to_arcs` then chooses and parses the weight.
"""
