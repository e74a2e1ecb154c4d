"""Who is asking: the operator, with the server's token, or an end user, with one that it signed."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import jwt

from loopcap.errors import UsageError

_AUDIENCE = "loopcap:customer"
_TRIAL = "loopcap:trial"
_ALGORITHM = "HS256"


@dataclass(frozen=True)
class Operator:
    """Someone who sees and decides everything. Decisions and replies record their `name`."""

    name: str


@dataclass(frozen=True)
class EndUser:
    """Someone who chats, and sees only the threads that have this `id` as their owner."""

    id: str | int

    def __post_init__(self) -> None:
        if type(self.id) not in (str, int) or self.id == "":
            raise UsageError(f"An end user's id must be text or a number, not {self.id!r:.60}.")


@dataclass(frozen=True)
class Visitor:
    """An end user, who has an `owner` id, or else an operator."""

    owner: str | None = None
    name: str | None = None  # an operator's, if the application's sign-in knows it
    is_trial: bool = False  # an operator who looks at the chat as this end user would

    @property
    def is_operator(self) -> bool:
        return self.owner is None


class Tokens:
    def __init__(self, operator_token: str) -> None:
        if not operator_token or not all("!" <= character <= "~" for character in operator_token):
            raise UsageError("LOOPCAP_TOKEN goes in a header, so use ASCII without spaces.")
        self._operator = operator_token.encode()
        # Each customer holds a signature to test guesses against, so a guess must be costly.
        # The salt is fixed so that servers that share the token accept each other's signatures.
        self._key = hashlib.scrypt(self._operator, salt=_AUDIENCE.encode(), n=2**14, r=8, p=1)

    def sign(self, owner: str, seconds: int, is_trial: bool = False) -> tuple[str, datetime]:
        """Return an end user's token, and when it expires."""
        expiry = int(time.time()) + seconds
        # Another audience, so that a server from before trials cannot take one for the user's own.
        claims = {"sub": owner, "aud": _TRIAL if is_trial else _AUDIENCE, "exp": expiry}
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
                audience=[_AUDIENCE, _TRIAL],
            )
        except (jwt.InvalidTokenError, RecursionError):
            return None
        return Visitor(claims["sub"], is_trial=claims["aud"] == _TRIAL)
