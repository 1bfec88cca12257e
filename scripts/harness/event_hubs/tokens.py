"""Checks the tokens that clients present."""

import base64
import hmac
import time
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from harness.event_hubs import UNAUTHORIZED, Refusal

SAS_TYPE = "servicebus.windows.net:sastoken"
SAS_PREFIX = "SharedAccessSignature "


def path_of(address: str) -> str:
    """An address without its scheme and namespace."""
    return unquote(urlsplit(address).path).strip("/")


def covers(audience: str, address: str) -> bool:
    scope = path_of(audience).lower()
    return not scope or f"{path_of(address).lower()}/".startswith(f"{scope}/")


@dataclass(frozen=True)
class Policy:
    name: str
    key: str

    def check(self, token: str, token_type: str, address: str) -> None:
        """Any JWT passes, because there is no Entra ID here to have signed it."""
        if token_type == SAS_TYPE:
            self._check_signature(token, address)
        elif token_type != "jwt" or not token or token.startswith(SAS_PREFIX):
            raise Refusal(UNAUTHORIZED, "MalformedToken: The token is empty or of another type.")

    def _check_signature(self, token: str, address: str) -> None:
        pairs = (field.partition("=") for field in token.removeprefix(SAS_PREFIX).split("&"))
        fields = {name: value for name, _, value in pairs}
        resource, expiry = fields.get("sr", ""), fields.get("se", "")
        digest = hmac.digest(self.key.encode(), f"{resource}\n{expiry}".encode(), "sha256")
        signature = base64.b64encode(digest).decode()
        if (fields.get("skn"), unquote(fields.get("sig", ""))) != (self.name, signature):
            raise Refusal(UNAUTHORIZED, "InvalidSignature: The token has an invalid signature.")
        if not expiry.isdecimal() or int(expiry) < time.time():
            raise Refusal(UNAUTHORIZED, "ExpiredToken: The token is expired.")
        if not covers(unquote(resource), address):
            raise Refusal(UNAUTHORIZED, "InvalidAudience: The token is for another entity.")
