"""How many values are held in memory at once."""

MAX_DRAWN_VALUES = 250_000_000  # 2 GB
VALUES_PER_CHUNK = 4_000_000
