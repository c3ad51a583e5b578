"""A traced function, compiled with its derivatives into instructions that work on many samples at once."""
