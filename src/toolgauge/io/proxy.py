"""The proxy that the environment names for a URL."""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def is_this_machine(host: str) -> bool:
    """Whether a host is `localhost`, a name under it, or a loopback or unspecified address."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        name = host.rstrip(".")
        return name == "localhost" or name.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    """Return the URL of the proxy to use for `url`, or None to connect directly.

    Loopback traffic never goes through a proxy, whatever NO_PROXY says.
    """
    parts = urlsplit(url)
    if is_this_machine(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    if proxy is not None and "://" not in proxy:
        return f"http://{proxy}"
    return proxy
