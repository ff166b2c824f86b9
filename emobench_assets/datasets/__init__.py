"""Any labelled dataset: its questions, how a reply is read, and its predictions and metrics."""
