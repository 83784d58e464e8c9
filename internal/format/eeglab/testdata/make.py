"""Writes the test fixtures with SciPy. Channel c (1-based) is 10 c sin(c t / 10)."""

import numpy as np
from scipy.io import savemat


def make_struct_array(field_names, *records):
    return np.array(list(records), dtype=[(name, object) for name in field_names.split()])


c = np.arange(1, 6)[:, None]
data = 10 * c * np.sin(c * np.arange(60) / 10)
empty = np.zeros((0, 0))
EEG = dict(
    setname="Grüße",
    nbchan=5.0,
    pnts=60.0,
    trials=1.0,
    srate=100.0,
    xmin=0.0,
    xmax=0.59,
    data=data.astype("f4"),
    chanlocs=make_struct_array(
        "labels type X Y Z theta radius status",
        ("Fp1", "EEG", 80.0, 26.0, -4.0, empty, empty, "good"),
        ("Tö", empty, empty, empty, empty, 90.0, 0.5, empty),
        ("eye", "EOG", np.nan, np.nan, np.nan, 0.0, 0.0, empty),
        ("Pz", "EEG", *[empty] * 5, "bad"),
        ("belt", "RESP", *[empty] * 6),
    ),
    event=make_struct_array("type latency duration", (7.0, 3.0, empty), ("BAD_jump", 11.0, 5.0)),
    icaweights=np.eye(5),
    icasphere=np.eye(5),
    icawinv=np.eye(5),
    icachansind=np.arange(1.0, 6),
    reject=dict(gcompreject=np.ones(5), rejmanual=empty),
    etc=dict(ic_classification=1.0, mine=[["kept", 2.5]]),
)
savemat("flat.set", EEG)
savemat("compressed.set", dict(EEG=EEG | dict(data=data), other=3.0), do_compression=True)
savemat(
    "epochs.set",
    dict(
        EEG=EEG
        | dict(data="before_renaming.fdt", pnts=20.0, trials=3.0, event=empty, reject=dict(rejmanual=[0.0, 0, 1]))
    ),
)
data.T.astype("<f4").tofile("epochs.fdt")
