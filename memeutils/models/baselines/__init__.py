"""The systems that the papers' models are compared with."""
