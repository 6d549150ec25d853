"""Figures as one labelled data set."""
