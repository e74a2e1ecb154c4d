"""The one database: threads, runs, the action ledger, leases and tickets."""
