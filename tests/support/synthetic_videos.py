"""Synthetic videos, with container tags and embedded GPS."""

import struct
from fractions import Fraction

import av


def write_video(path, images, frame_rate=1, tags=None, packets=(), configure_stream=None):
    """Write `images` as MPEG-4 video. `packets` are the payloads of a data stream, one per second."""
    options = {"movflags": "use_metadata_tags"} if any(name.startswith("com.") for name in tags or {}) else {}
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags or {})
        width, height = images[0].size
        stream = container.add_stream("mpeg4", rate=frame_rate, width=width, height=height, bit_rate=10**6)
        if configure_stream:
            configure_stream(stream)
        data_stream = container.add_data_stream("bin_data") if packets else None
        if data_stream:
            data_stream.time_base = Fraction(1, 1000)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
        for second, payload in enumerate(packets):
            packet = av.Packet(payload)
            packet.stream, packet.time_base = data_stream, Fraction(1, 1000)
            packet.pts, packet.dts, packet.duration = 1000 * second, 1000 * second, 1000
            container.mux(packet)
    if packets and not packets[0].startswith(b"DEVC"):  # FFmpeg's muxer knows only GoPro's sample entry.
        path.write_bytes(path.read_bytes().replace(b"gpmd", b"camm"))
    return path


def pack_camm(lat, lon, clock=None, fix_type=3):
    if clock is None:
        return struct.pack("<2H3d", 0, 5, lat, lon, 0)
    return struct.pack("<2Hdi2d7f", 0, 6, clock, fix_type, lat, lon, *[0] * 7)


def pack_gps5(lat, lon, time, fix_type=3):
    return _pack_gpmf_stream(
        _pack_gpmf(b"GPSF", b"L", struct.pack(">I", fix_type)),
        _pack_gpmf(b"GPSU", b"U", time.strftime("%y%m%d%H%M%S.000").encode()),
        _pack_gpmf(b"SCAL", b"l", struct.pack(">5i", 10**7, 10**7, 1000, 1000, 100)),
        _pack_gpmf(b"GPS5", b"l", struct.pack(">5i", round(lat * 1e7), round(lon * 1e7), 0, 0, 0)),
    )


def pack_gps9(lat, lon, time, fix_type=3):
    days, seconds = divmod(round(time.timestamp()) - 946_684_800, 86_400)
    sample = struct.pack(">7i2H", round(lat * 1e7), round(lon * 1e7), 0, 0, 0, days, 1000 * seconds, 150, fix_type)
    scales = struct.pack(">9i", 10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)
    return _pack_gpmf_stream(_pack_gpmf(b"SCAL", b"l", scales), _pack_gpmf(b"GPS9", b"?", sample))


def _pack_gpmf_stream(*items):
    return _pack_gpmf(b"DEVC", b"\0", _pack_gpmf(b"STRM", b"\0", b"".join(items)))


def _pack_gpmf(key, value_type, value):
    return struct.pack(">4scBH", key, value_type, 1, len(value)) + value + bytes(-len(value) % 4)
