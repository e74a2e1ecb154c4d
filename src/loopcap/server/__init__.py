"""The HTTP API and the console. `loopcap serve` runs them, and `mount` adds them to your app."""

from typing import TYPE_CHECKING

from loopcap import lazy

if TYPE_CHECKING:
    from loopcap.server.access import EndUser, Operator
    from loopcap.server.mounting import mount
else:  # A worker imports the roster, and may lack the server's packages.
    __getattr__ = lazy.exports(__name__, EndUser="access", Operator="access", mount="mounting")

__all__ = ["EndUser", "Operator", "mount"]
