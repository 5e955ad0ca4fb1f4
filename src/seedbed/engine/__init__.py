"""The passes over the rows that every algorithm is written against."""
