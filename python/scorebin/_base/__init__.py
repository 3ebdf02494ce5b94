"""What every part needs: input checks, values, progress, threads and files."""
