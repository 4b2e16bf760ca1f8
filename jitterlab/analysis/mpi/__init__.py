"""What a message-passing program's recording says: its calls, its steps, its imbalance and who talks to whom."""
