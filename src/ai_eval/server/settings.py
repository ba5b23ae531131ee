"""Where the server listens and whom it lets in, read once from the environment."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ai_eval.util.errors import EvalError, Problem

DEFAULT_PORT = 4090
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class ServerSettings:
    host: str
    ports: tuple[int, ...]
    allowed_hosts: frozenset[str]
    reload: bool
    token: str = field(repr=False)

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "ServerSettings":
        def given(variable: str) -> str:
            return environ.get(variable, "").strip()

        ports = [_port("EVAL_PORT", given("EVAL_PORT") or str(DEFAULT_PORT))]
        if second := given("EVAL_DASHBOARD_PORT"):
            ports.append(_port("EVAL_DASHBOARD_PORT", second))
        settings = cls(
            host=given("EVAL_HOST").lower().strip("[]") or "127.0.0.1",
            ports=tuple(dict.fromkeys(ports)) if all(ports) else tuple(ports),
            allowed_hosts=frozenset(given("EVAL_ALLOWED_HOSTS").lower().replace(",", " ").split()),
            reload=given("EVAL_DEV").lower() in ("1", "true"),
            token=given("EVAL_TOKEN"),
        )
        settings._check()
        return settings

    def _check(self) -> None:
        fix = "Set EVAL_TOKEN to a long random value, such as `openssl rand -hex 24` gives."
        for name in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", name):
                message = f"'{name}' in EVAL_ALLOWED_HOSTS is not a host's name"
                raise EvalError(Problem(message, fix="Write it like evals.example.com, with no port."))
        if self.token and len(self.token) < MIN_TOKEN_LENGTH:
            raise EvalError(Problem(f"EVAL_TOKEN is shorter than {MIN_TOKEN_LENGTH} characters", fix=fix))
        if not self.token and not _is_loopback(self.host):
            raise EvalError(Problem(f"other machines can reach {self.host}, so it needs a token", fix=fix))
        if not self.token and self.allowed_hosts:
            raise EvalError(
                Problem("EVAL_ALLOWED_HOSTS lets other machines in, so it needs a token", fix=fix)
            )

    def answers_to(self, name: str) -> bool:
        """Another site can point a name of its own at this address, but it can't own an address."""
        if _is_loopback(name) or name == self.host or name in self.allowed_hosts:
            return True
        return bool(self.token) and _address(name) is not None


def _port(variable: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise EvalError(Problem(f"{variable} is '{text}', which is not a port", fix="Give 0 to 65535."))
    return int(text)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
