"""Trees of labels: their structure, learning one by clustering, and searching it."""
