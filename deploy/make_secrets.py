"""`make secrets`: generate the keys and the passwords that are missing, and keep the others."""

import secrets
import sys
from pathlib import Path

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("secrets")
# Each container reads its file under a user of its own, so it is the folder that keeps others out.
folder.mkdir(mode=0o700, exist_ok=True)
folder.chmod(0o700)

values = {}
for name in ("api-key", "scrape-key", "grafana-password", "state-password"):
    file = folder / name
    values[name] = (file.read_text().strip() if file.exists() else "") or secrets.token_hex(24)
    file.write_text(values[name])
    file.chmod(0o644)

keys = f"FIELDGATE_API_KEYS={values['api-key']},{values['scrape-key']}\n"
(folder / "fieldgate.env").write_text(keys)
print(
    f"The API key, the scrape key and the passwords of Grafana's admin and Valkey are in {folder}"
)
