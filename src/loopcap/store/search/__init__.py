"""Search and statistics. Both are brought up to date apart from runs, so steps pay nothing."""
