"""Cases, figures, outcomes and errors. Only the standard library is imported here."""
