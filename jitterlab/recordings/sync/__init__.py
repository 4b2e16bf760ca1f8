"""What the recorded calls of a program say: who waited for whom, and how late it woke."""
