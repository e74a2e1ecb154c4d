"""An agent that looks after three servers. helpdesk.yaml has its cases.

loopcap run examples/helpdesk.py:agent "How full is the disk on web-1?"
loopcap eval examples/helpdesk.py:agent examples/helpdesk.yaml
"""

from loopcap import Agent, ToolError, tool

DISK_PERCENT = {"web-1": 91, "web-2": 42, "db-1": 67}
STOPPED = {("web-2", "nginx")}


def require_host(host: str) -> None:
    if host not in DISK_PERCENT:
        raise ToolError(f"There is no host {host}. The hosts are {', '.join(DISK_PERCENT)}.")


@tool(read_only=True)
def disk_usage(host: str) -> str:
    """Say how full a host's disk is."""
    require_host(host)
    return f"The disk on {host} is {DISK_PERCENT[host]}% full."


@tool(read_only=True)
def service_status(host: str, service: str) -> str:
    """Say whether a service on a host is running."""
    require_host(host)
    return f"{service} on {host} is {'stopped' if (host, service) in STOPPED else 'running'}."


@tool
def restart_service(host: str, service: str) -> str:
    """Restart a service on a host."""
    require_host(host)
    STOPPED.discard((host, service))
    return f"Restarted {service} on {host}."


@tool(approval=True)
def purge_logs(host: str) -> str:
    """Delete a host's logs to free its disk."""
    require_host(host)
    DISK_PERCENT[host] = 20
    return f"Purged the logs on {host}."


agent = Agent(
    [disk_usage, service_status, restart_service, purge_logs],
    instructions=(
        "You look after the servers web-1, web-2 and db-1. Change only what you are asked to. "
        'If no tool fits a request, answer "I cannot do that."'
    ),
)
