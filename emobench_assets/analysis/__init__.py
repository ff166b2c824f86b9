"""Reading results: typed records, which evaluation a name means, and paired comparisons."""
