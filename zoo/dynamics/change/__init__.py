"""Carbon stocks at two dates, and their change by mode."""
