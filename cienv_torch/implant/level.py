"""Sound level. A sine of peak 1 stands for 95 dB SPL."""

import math

FULL_SCALE_DB_SPL = 95.0
SPEECH_DB_SPL = 65.0
SPEECH_DBFS = -26.0
MAX_GAIN_DB = 150.0


def gain_to_level_db(rms: float, level_db_spl: float = SPEECH_DB_SPL) -> float:
    """The gain that presents a signal at a level. Silence gets none."""
    if rms == 0:
        return 0.0
    gain_db = level_db_spl - FULL_SCALE_DB_SPL - 20 * math.log10(math.sqrt(2) * rms)
    return max(-MAX_GAIN_DB, min(MAX_GAIN_DB, gain_db))


STREAM_GAIN_DB = gain_to_level_db(10 ** (SPEECH_DBFS / 20))
