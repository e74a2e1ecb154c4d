"""`loopcap serve`: the HTTP API and the console. Its routes are public; these modules are not."""
