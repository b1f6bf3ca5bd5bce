"""What the services return, as the terminal shows it."""
