"""What each model wants: its frame and size rules, its token costs, and the form in which it takes a clip."""
