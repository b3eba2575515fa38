"""Small real files of the types that are measured."""

import io
import struct
import wave
import zlib


def png(width=2, height=1, shade=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    rows = zlib.compress((b"\0" + bytes([shade]) * width) * height)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def wav(seconds):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(int(8000 * seconds)))
    return buffer.getvalue()


def webm(seconds):
    """Its header alone, in a segment of unknown size, as a recorder streams it."""
    info = bytes.fromhex("2AD7B1 83 0F4240 4489 88") + struct.pack(">d", seconds * 1000)
    return bytes.fromhex("1A45DFA3 87 4282 84 7765626D 18538067 01FFFFFFFFFFFFFF EC 82 0000 1549A966 92") + info


def pdf(pages):
    from pypdf import PdfWriter

    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()
