"""Self-contained HTML reports, with their figures as PNG and their numbers as CSV and JSON."""
