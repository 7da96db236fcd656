"""What a stack reads from: files, globs of tiles, files for each date, and arrays."""
