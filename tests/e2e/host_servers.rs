//! Which servers a turn had, and what hosts and agents call their tools.
