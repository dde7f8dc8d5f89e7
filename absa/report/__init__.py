"""From predictions to findings: what reviews praise and complain about, as a page and a sheet."""
