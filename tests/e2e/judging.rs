//! The rules by which answers become verdicts, and which shadow counts.
