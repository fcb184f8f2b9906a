"""The HTML page that each map loads once. `MapView` then updates it through JavaScript calls."""

from functools import cache

# Restricts the page to the sightline:// scheme, so that no injected text can cause a network request.
CONTENT_SECURITY_POLICY = "default-src sightline: data: 'unsafe-inline'"


@cache
def render_map_page() -> bytes:
    """Return the page as UTF-8. Importing folium is slow, so call it off the GUI thread."""
    import folium

    folium_map = folium.Map((20, 0), zoom_start=2, tiles=None, max_zoom=21, min_zoom=1, zoom_snap=0.25, box_zoom=False)
    folium_map.default_js = [
        ("leaflet", "/leaflet/leaflet.js"),
        ("channel", "/qwebchannel.js"),
        ("sightline", "/map.js"),
    ]
    folium_map.default_css = [("leaflet_css", "/leaflet/leaflet.css"), ("sightline_css", "/map.css")]
    folium_map.glyphicons_css = ""  # The default is a CDN URL.
    page = folium_map.get_root()
    assert isinstance(page, folium.Figure)
    policy_tag = f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">'
    page.header.add_child(folium.Element(policy_tag), index=0)
    page.script.add_child(folium.Element(f"addEventListener('load', () => start({folium_map.get_name()}));"))
    return page.render().encode()
