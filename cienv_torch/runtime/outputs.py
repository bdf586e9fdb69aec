"""The names of a recording's result files."""

SUFFIXES = {
    "enhanced": ".enhanced.wav",
    "electrodogram": ".electrodogram.npz",
    "scenes": ".scenes.csv",
    "vocoded": ".vocoded.wav",
    "report": ".report.html",
    "mat": ".electrodogram.mat",
    "pulses": ".pulses.csv",
}
DEFAULT_OUTPUTS = ("enhanced", "electrodogram", "scenes", "vocoded", "report")
