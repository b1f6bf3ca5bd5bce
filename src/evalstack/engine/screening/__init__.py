"""`screen`: cheap signals settle the cases that they can, and the judge gets the rest."""
