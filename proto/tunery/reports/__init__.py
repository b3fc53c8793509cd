"""What the commands and the dashboard both say about answers: records, CSV and comparisons."""
