"""Whether a part of one model holds a variable that the user defines."""
