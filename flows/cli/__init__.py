"""The command line. Each command imports its libraries when it runs, so `--help` is fast."""
