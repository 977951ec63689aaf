"""What surrounds a flow run: its context, remote tasks, artifacts and notifications."""
