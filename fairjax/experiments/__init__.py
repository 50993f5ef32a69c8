"""Protocols that join data, methods and metrics; the launch scripts call these."""
