"""IR-to-IR transformations, one a file. `pipeline` lists them in order."""
