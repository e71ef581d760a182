"""The routes and sockets that generate videos and images."""
