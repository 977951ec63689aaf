"""The deployment definitions, the Docker files and the built-in regions."""
