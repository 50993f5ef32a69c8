"""What each column of a table is and how it is spelled, alike from a file and a DataFrame."""
