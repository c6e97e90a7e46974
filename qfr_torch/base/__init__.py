"""What every layer needs: errors, files, limits, progress bars and process groups."""
