"""The observable state of the GUI: the current search, its annotation and the batch."""
