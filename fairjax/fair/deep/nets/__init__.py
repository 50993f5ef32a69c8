"""Flax modules: encoders, their layers, and pretrained backbones."""
