"""Running a chain on recordings and streams."""
