"""Who is asking: the operator, with the server's token, or a customer, with one that it signed."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import jwt

from loopcap.errors import UsageError

_AUDIENCE = "loopcap:customer"
_ALGORITHM = "HS256"


@dataclass(frozen=True)
class Visitor:
    customer_id: str | None = None

    @property
    def is_operator(self) -> bool:
        return self.customer_id is None


class Tokens:
    def __init__(self, operator_token: str) -> None:
        if not operator_token or not all("!" <= character <= "~" for character in operator_token):
            raise UsageError("LOOPCAP_TOKEN goes in a header, so use ASCII without spaces.")
        self._operator = operator_token.encode()
        # Each customer holds a signature to test guesses against, so a guess must be costly.
        # The salt is fixed so that servers that share the token accept each other's signatures.
        self._key = hashlib.scrypt(self._operator, salt=_AUDIENCE.encode(), n=2**14, r=8, p=1)

    def sign(self, customer_id: str, seconds: int) -> tuple[str, datetime]:
        """A customer's token, and when it expires."""
        expiry = int(time.time()) + seconds
        claims = {"sub": customer_id, "aud": _AUDIENCE, "exp": expiry}
        return jwt.encode(claims, self._key, _ALGORITHM), datetime.fromtimestamp(expiry, UTC)

    def identify(self, authorization: str) -> Visitor | None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        if hmac.compare_digest(token.strip().encode(), self._operator):
            return Visitor()
        try:
            claims = jwt.decode(
                token.strip(),
                self._key,
                [_ALGORITHM],
                options={"require": ["sub", "exp"]},
                audience=_AUDIENCE,
            )
        except (jwt.InvalidTokenError, RecursionError):
            return None
        return Visitor(claims["sub"])
