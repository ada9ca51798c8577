"""`lessons doctor`: is everything ready, and if not, what next?"""
