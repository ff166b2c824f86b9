"""The HTML report, its tables and charts as files, the tables of `compare`, and the webhook."""
