"""The scores' names, apart from their code, which is slow to import."""

METRICS = (
    "pesq", "stoi", "estoi", "si_sdr",
    "stim_snr", "stim_corr", "added_pulses", "lost_pulses", "vocoded_stoi",
)  # fmt: skip
LOWER_IS_BETTER = ("added_pulses", "lost_pulses")
