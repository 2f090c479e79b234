"""The trials that one seed gets, and the table of each. `tables.py` names them."""
