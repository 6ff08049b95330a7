"""Marks a student's model and answers against a solution's."""
