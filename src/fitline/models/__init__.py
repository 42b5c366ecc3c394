"""The fitted objects that users hold, and their JSON form."""
