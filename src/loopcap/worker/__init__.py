"""`loopcap worker`: runs spread over machines by Temporal. These modules are not public."""
