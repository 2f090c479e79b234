"""What every other part uses: errors, safe files, random streams, progress and statistics."""
