"""The User-Agent header that the application's HTTP clients send."""

from importlib.metadata import version


def get_user_agent() -> str:
    """Return "Sightline/VERSION". OpenStreetMap's tile usage policy requires a header that names the application."""
    return f"Sightline/{version('sightline')}"
