"""Charts and the report page, drawn from saved results alone."""
