"""Running the console in a pseudo-terminal, and drawing its screen as a picture."""
