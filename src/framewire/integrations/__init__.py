"""Drop-ins for other packages and servers. They act for strangers unless told otherwise."""
