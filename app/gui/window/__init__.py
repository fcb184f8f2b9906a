"""The main window, its menus and the actions that they trigger."""
