"""The public Python API. `workspace.Workspace` is its entry point, and the command line's."""
