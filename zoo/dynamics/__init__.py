"""From maps of several dates to trends and carbon change."""
