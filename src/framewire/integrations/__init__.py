"""Drop-ins for other packages and servers. They take their input to be untrusted unless told otherwise."""
