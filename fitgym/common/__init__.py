"""What every layer shares: array types, input checks, priors, compilation and file storage."""
