"""What any program needs: errors, atomic files, locks, progress, and the machine's limits."""
