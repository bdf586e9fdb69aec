"""Lightning modules, losses and the training entry point."""
