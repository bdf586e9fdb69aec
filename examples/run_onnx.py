"""Runs an exported one-channel graph hop by hop, with nothing but numpy and onnxruntime.

    python run_onnx.py model.onnx audio.f32 enhanced.f32 levels.f32

The files are raw 32-bit floats. ``levels.f32`` holds the current levels, frame after frame.
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report home unless this comes first.

import numpy as np
import onnxruntime

model, audio_path, enhanced_path, levels_path = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3  # It would warn about each input that has a default.
session = onnxruntime.InferenceSession(model, options)
metadata = session.get_modelmeta().custom_metadata_map
hop = int(metadata["hop_samples"])

audio = np.fromfile(audio_path, np.float32)
state = np.zeros((1, int(metadata["state_size"])), np.float32)
with open(enhanced_path, "wb") as enhanced_file, open(levels_path, "wb") as levels_file:
    for block in audio[: len(audio) // hop * hop].reshape(-1, 1, 1, hop):
        enhanced, levels, state = session.run(
            ["enhanced", "current_level", "next_state"], {"audio": block, "state": state}
        )
        enhanced_file.write(enhanced.tobytes())
        levels_file.write(levels[0, 0].T.tobytes())
