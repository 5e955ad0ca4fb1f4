"""The engine for rows held in parts: shards answer for each part, and this merges them."""
