"""What every layer needs: errors, progress, whole files, threads and tasks."""
