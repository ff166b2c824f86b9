"""The HTML report, and its tables and charts as files."""
