"""A small part of Python over tools' results. It is worked out node by node, and never run."""
