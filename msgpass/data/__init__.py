"""Users' data, checked and laid out in rows: records, batches, clocks, dates and frames."""
