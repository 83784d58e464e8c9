# The libraries that peers.py benchmarks bss against.
channels: [conda-forge]
dependencies:
  - python=3.12
  - edfio
  - mir_eval=0.8
  - mne-base
  - mne-icalabel
  - onnxruntime
  - pandas
  - pyedflib
  - pyroomacoustics
  - pysoundfile
  - python-picard
  - scikit-learn
