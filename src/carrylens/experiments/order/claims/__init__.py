"""The claims on why the digits come in their order, by the part of the explanation they test."""
