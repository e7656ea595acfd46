"""Redis behind TLS, checked against the system's trust store, with many clients at once."""

import ssl
import subprocess
from pathlib import Path

from .. import hosts
from ..clones import Template
from ..load import Load
from ..nginx import Origin
from ..payload import DATA
from ..report import Report
from ..rig import Rig, free_port
from ..rounds import Row, measure, ratio, show
from ..store import Store

CLIENTS = 128
# Spin drops an instance after a second of rest, so every run starts with a burst of new connections.
# Longer runs keep that from being all that they measure.
LONGER = 5


def certificate(rig: Rig) -> tuple[Path, Path]:
    """A certificate for localhost, and its key."""
    chain, key = rig.path("cert.pem"), rig.path("key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command += ["-addext", "basicConstraints=critical,CA:FALSE", "-out", str(chain), "-keyout", str(key)]
    subprocess.run(command, check=True, capture_output=True)
    return chain, key


def trusting(rig: Rig, chain: Path) -> dict[str, str]:
    """The environment for a trust store that is the system's file and directory, and `chain`."""
    system = ssl.get_default_verify_paths()
    bundle = Path(system.cafile).read_text() if system.cafile else ""
    return {
        "SSL_CERT_FILE": str(rig.file("roots.pem", bundle + chain.read_text())),
        "SSL_CERT_DIR": system.capath or "",
    }


def run(rig: Rig, report: Report) -> None:
    origin, (chain, key), pairs = Origin(rig), certificate(rig), {}
    for host, start in hosts.BOTH.items():
        port = free_port()
        flags = ["--tls-port", port, "--tls-cert-file", chain, "--tls-key-file", key, "--tls-auth-clients", "no"]
        store = Store(rig, *flags)
        plain, secure = (
            start(rig, origin, url, env=trusting(rig, chain), config=hosts.NO_TOUCHES)
            for url in (store.url, f"rediss://localhost:{port}")
        )
        cookies = Template(plain, store, DATA).clone(rig.options.sessions)
        pairs[host] = [
            Row(f"{host}: read, {name}", Load(edge, "/read", cookies, CLIENTS), [store])
            for name, edge in (("plain", plain), ("TLS", secure))
        ]
    seconds = LONGER * rig.options.seconds
    measure(rig, origin, [row for pair in pairs.values() for row in pair], seconds=seconds, cold=True)

    report.text(f"{CLIENTS} connections in runs of {seconds} s, with no warm-up and no touches due.")
    for host, (plain_row, secure_row) in pairs.items():
        show(report, [plain_row, secure_row], plain_row)
        report.at_least(f"{host}: read with TLS to Redis, against plain", ratio(secure_row, plain_row), 0.5)
