//! Catalogues that change, that only seem to, and that share a name.
