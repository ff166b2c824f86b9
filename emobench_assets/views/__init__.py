"""What people read: the report, the viewer, the tables of `compare`, and the webhook."""
