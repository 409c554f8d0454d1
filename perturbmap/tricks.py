"""The Gumbel trick and its relatives."""
