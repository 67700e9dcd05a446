"""A run at work outside one process: the HTTP service, and prediction on a cluster."""
