"""Community occupancy: how many species, how common, how detectable?"""
