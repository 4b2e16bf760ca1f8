"""What a recording says: attribution, periods, fits, comparison and fleets."""
