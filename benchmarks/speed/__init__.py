"""Times every feature through every interface, and the default audit on tables of every shape."""
