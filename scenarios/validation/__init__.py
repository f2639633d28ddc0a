"""What a scenario may hold, and the messages for what it may not."""
