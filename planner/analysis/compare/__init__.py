"""`compare`: plans across scenarios, and the robust plan."""
