import re
from pathlib import Path

import pytest
from test_mne import simulate_raw

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore::bss.BSSWarning")
@pytest.mark.parametrize("page", ["docs/python.md", "README.md"])
def test_examples_run(page, mixture, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    raw, _ = simulate_raw()
    raw.save("rest_raw.fif")
    namespace = {} if page.startswith("docs") else {"x": mixture, "raw": raw}
    for example in examples:
        exec(example, namespace)
