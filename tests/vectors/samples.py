"""Keys that the vector tests share."""

KEYS = ["heart attack", "heart_attack", "ménière", "two\nlines", "unused"]


EXPORTED_KEYS = ["heart_attack_", "heart_attack", "ménière", "two_lines", "unused"]
