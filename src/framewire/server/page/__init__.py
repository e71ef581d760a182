"""The web page and the API's rendered description."""
