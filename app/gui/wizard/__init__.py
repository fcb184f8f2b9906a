"""The wizard and dialogs that build and edit databases."""
