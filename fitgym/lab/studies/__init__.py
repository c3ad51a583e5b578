"""Groups of replicates, and what differs between them."""
