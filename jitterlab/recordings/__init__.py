"""What a noise tool saw: `Recording`, its figures, and the formats that it is read from."""
