//! What providers refuse or demand, and how requests adapt.
