"""The systems that the papers compare with, one file each."""
