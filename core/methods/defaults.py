"""The name of the default retrieval method, importable without loading torch."""

DEFAULT_METHOD = "dino"
