"""Reads and checks the server's settings, which come from environment variables."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ai_eval.util.errors import EvalError, Problem

DEFAULT_PORT = 4090
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class ServerSettings:
    """Where the server listens, and whom it lets in."""

    host: str
    ports: tuple[int, ...]
    allowed_hosts: frozenset[str]
    reload: bool
    """Whether to restart when ai-eval's own code changes."""
    token: str = field(repr=False)

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "ServerSettings":
        def value_of(variable: str) -> str:
            return environ.get(variable, "").strip()

        ports = [_parse_port("EVAL_PORT", value_of("EVAL_PORT") or str(DEFAULT_PORT))]
        if value_of("EVAL_DASHBOARD_PORT"):
            second_port = _parse_port("EVAL_DASHBOARD_PORT", value_of("EVAL_DASHBOARD_PORT"))
            # Port 0 means any free port, so giving it twice asks for two.
            if second_port == 0 or second_port not in ports:
                ports.append(second_port)
        settings = cls(
            host=value_of("EVAL_HOST").lower().strip("[]") or "127.0.0.1",
            ports=tuple(ports),
            allowed_hosts=frozenset(value_of("EVAL_ALLOWED_HOSTS").lower().replace(",", " ").split()),
            reload=value_of("EVAL_DEV").lower() in ("1", "true"),
            token=value_of("EVAL_TOKEN"),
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
        """Tells whether a request may have this name in its Host header.

        Another site can point a name of its own at this machine (DNS rebinding), so unknown names are
        refused. That can't be done with a bare IP address, so a server with a token accepts any.
        """
        if _is_loopback(name) or name == self.host or name in self.allowed_hosts:
            return True
        return bool(self.token) and _parse_address(name) is not None


def _parse_port(variable: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise EvalError(Problem(f"{variable} is '{text}', which is not a port", fix="Give 0 to 65535."))
    return int(text)


def _parse_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_address(name)
    return address.is_loopback if address else name == "localhost"
