"""Writes the test fixtures with MNE. Channel c (1-based) is 10 c sin(c t / 10) in fT, pT/m or µV."""

from pathlib import Path

import mne
import numpy as np

channel_names = ["MEG 0111", "MEG 0112", "a name of more than 15 letters", "bad:one", "EOG", "STI 014"]
unit_scales = np.array([1e-15, 1e-12, 1e-6, 1e-6, 1e-6, 1])[:, None]
c = np.arange(1, 7)[:, None]
info = mne.create_info(channel_names, 100, ["mag", "grad", "eeg", "eeg", "eog", "stim"])
info["bads"] = ["bad:one"]
info["dev_head_t"] = mne.Transform("meg", "head", [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0.05], [0, 0, 0, 1]])
info["chs"][0]["loc"][:3], info["chs"][2]["loc"][:3] = [0.1, 0, 0], [-0.08, 0, 0.04]
for channel, peak in zip(info["chs"], 10 * c * unit_scales, strict=True):
    channel["cal"] = peak[0] / 30000
raw = mne.io.RawArray(10 * c * np.sin(c * np.arange(200) / 10) * unit_scales, info, first_samp=50)
raw.set_annotations(mne.Annotations([0.2, 0.7], [0.1, 0.2], ["BAD_blink", "go"]))
raw.save("short_raw.fif", fmt="short", buffer_size_sec=0.5, overwrite=True)
raw.save("split_raw.fif", fmt="double", buffer_size_sec=0.5, split_size=2**20 + 10000, overwrite=True)
raw.set_annotations(mne.Annotations([0.5], [1], ["BAD_ACQ_SKIP"]))
raw.save("skip_raw.fif", buffer_size_sec=0.5, overwrite=True)

# MNE stores the absolute path of the first part in the second.
# Replace its directory with a placeholder of equal length.
second_part, directory = Path("split_raw-1.fif"), str(Path.cwd()).encode()
placeholder = b"/elsewhere".ljust(len(directory), b"_")
second_part.write_bytes(second_part.read_bytes().replace(directory, placeholder))
