"""What every kind of study has: a selection of subjects, their questions, and the variants asked."""
