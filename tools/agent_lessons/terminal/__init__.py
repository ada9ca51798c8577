"""One front end of the engine: the keyboard, the screen and the chat's commands."""
