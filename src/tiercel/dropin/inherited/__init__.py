"""`install` puts this folder on `sys.path`, which a spawned child inherits, so that the child gets Tiercel too."""
