"""Arrays and tables that are already in memory."""
