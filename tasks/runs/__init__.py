"""What each run did, which runs are published, and what is kept."""
