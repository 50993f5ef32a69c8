"""The weights that a tree is built on, estimated from a release."""
