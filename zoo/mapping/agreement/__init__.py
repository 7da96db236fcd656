"""Any map against an independent reference: plots, another map, or zone statistics."""
