"""The compiled game logic. Functions take one `game` record and the batch's `cells`."""
